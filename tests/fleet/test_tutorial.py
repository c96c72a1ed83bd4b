"""A Vite page and a FastAPI app that name each other's ports, found by `dev` and used in Chromium."""

import shutil

import pytest

from tests.fleet.test_dev import dev
from tests.support.git import with_worktree
from tests.support.npm import npm_project
from tests.support.processes import FIXTURES, require
from tests.support.projects import python_project

LOG_IN = [{"see": "Nobody is logged in"}, {"fill": {"Name": "Ada"}}, {"click": "Log in"}]


@pytest.fixture
def ports(world):
    """The project is copied with two ports of this test in place of 8000 and 5173."""
    require("chromium")
    api, web = world.ports[-2:]
    (world.project / "index.html").unlink()
    shutil.copytree(FIXTURES / "tutorial", world.project, dirs_exist_ok=True)
    for file in ("api/main.py", "web/main.js", "web/vite.config.js"):
        edit(world.project / file, {"8000": str(api), "5173": str(web)})
    return api, web


@pytest.fixture
def client(world):
    return world.client({"npm_config_update_notifier": "false"})


def edit(file, changes):
    text = file.read_text()
    for old, new in changes.items():
        text = text.replace(old, new)
    file.write_text(text)


def install(directory):
    npm_project("tutorial/web", directory / "web", sources=False)
    python_project("tutorial/api", directory / "api", sources=False)


def assert_login_works(client, directory):
    client.work_in(directory)
    steps = [*LOG_IN, {"see": f"Ada is logged in to {directory.name}."}]
    result = client.serve("check", id="web", steps=steps, wait=50)
    assert result["value"]["check"]["verdict"] == "ok", result["text"]


def test_with_its_ports_in_the_source_the_pair_works(world, client, ports):
    install(world.project)
    services, _ = dev(client)
    assert [services[name]["url"] for name in ("api", "web")] == [
        f"http://localhost:{port}/" for port in ports
    ]
    assert_login_works(client, world.project)


def test_with_its_ports_in_variables_the_pair_works_in_two_worktrees_at_once(world, client, ports):
    api, web = (f"http://localhost:{port}" for port in ports)
    (world.project / "web/.env").write_text(f"VITE_API={api}\n")
    edit(world.project / "web/main.js", {f'"{api}"': "import.meta.env.VITE_API"})
    read_from_environment = {
        f'"{web}"': f'os.environ.get("WEB", "{web}")',
        "import uvicorn": "import os, uvicorn",
    }
    edit(world.project / "api/main.py", read_from_environment)
    worktrees = world.project, with_worktree(world.project)
    for directory in worktrees:
        install(directory)
    calls = [
        client.submit_tool("serve", action="dev", dir=str(directory), wait=50) for directory in worktrees
    ]
    text = "\n".join(call.result(60)["text"] for call in calls)
    assert (text.count("passed in VITE_API"), text.count("passed in WEB")) == (1, 1), text
    for directory in worktrees:
        assert_login_works(client, directory)
