import json

import pytest

from tests.support.processes import fixture_command, require


@pytest.fixture
def project(world):
    (world.project / "index.html").unlink()
    return world.project


@pytest.fixture
def npm_app(project):
    """An app whose only dependency needs no registry."""
    require("npm")
    (project / "greeting").mkdir()
    (project / "greeting/package.json").write_text('{"name": "greeting", "version": "1.0.0"}')
    manifest = {"scripts": {"dev": fixture_command("server")}, "dependencies": {"greeting": "file:greeting"}}
    (project / "package.json").write_text(json.dumps(manifest))
    (project / "package-lock.json").write_text('{"lockfileVersion": 3}')
    (project / ".env.example").write_text("API_KEY=\nCOLOUR=teal\n")
    return project
