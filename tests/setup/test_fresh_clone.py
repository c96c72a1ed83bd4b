"""From a fresh clone to a page that reads its database, with the real pip, npm, PostgreSQL and Redis."""

import json
import shutil

import pytest

from tests.support.git import git, with_worktree
from tests.support.network import fetch
from tests.support.npm import INSTALL_ENV
from tests.support.processes import FIXTURES, require

# The user's own settings name the registries, and have their caches.
INSTALLERS = {"HOME": INSTALL_ENV["HOME"], "PIP_NO_COMPILE": "0", "npm_config_update_notifier": "false"}
SECOND_MIGRATION = """from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("notes", "0001_notes")]
    operations = [migrations.RunSQL("ALTER TABLE notes ADD stars int DEFAULT 5")]
"""


@pytest.fixture
def clone(world, project):
    """Puts a fixture into the project. Its example then names a port on which no database answers."""
    require("psql")

    def clone(fixture):
        shutil.copytree(FIXTURES / fixture, project, dirs_exist_ok=True)
        example = project / ".env.example"
        example.write_text(example.read_text().replace(":5432", ":9").replace(":6379", ":9"))
        return project

    return clone


def set_up(client):
    """The state of each step, and the app's URL."""
    result = client.submit_tool("serve", action="dev", setup=True, wait=300).result(320)["value"]
    return {step["name"]: step["state"] for step in result.get("steps", ())}, result["services"][-1]["url"]


def page(url):
    status, body = fetch(url)
    assert status == 200, body
    return json.loads(body)


def test_a_django_app_and_its_second_worktree(world, clone):
    require("redis-server")
    first = clone("django-notes")
    second, client = with_worktree(first), world.client(INSTALLERS)
    steps, url = set_up(client)
    assert steps == dict.fromkeys(
        ("install-python", "copy-dotenv", "postgres", "redis", "migrate-django"), "done"
    )
    assert page(f"{url}?add=Tea") == {"notes": [["Tea"]], "last": "Tea"}

    (second / ".venv").symlink_to(first / ".venv")  # This only saves the time of a second install.
    client.work_in(second)
    _, second_url = set_up(client)
    assert page(second_url) == {"notes": [], "last": None}
    (second / "notes/migrations/0002_stars.py").write_text(SECOND_MIGRATION)
    assert "migrate-django  needed" in client.text("dev")
    assert set_up(client)[0] == {"migrate-django": "done"}
    assert page(f"{second_url}?add=Rice")["notes"] == [["Rice", 5]]
    assert page(url) == {"notes": [["Tea"]], "last": "Tea"}

    # The first checkout's server is one that the second did not make. Its variables hide that address.
    theirs = next(it for it in client.services() if it["name"] == "postgres" and it["dir"] == str(first))
    with (second / "notes/settings.py").open("a") as settings:
        settings.write(f"DATABASES['default'].update(PORT={theirs['port'] - 1} + 1)\n")
    (second / "notes/migrations/0002_stars.py").write_text(SECOND_MIGRATION + "\n")
    text = client.text("dev", setup=True, wait=60)
    assert "migrate-django  not run  .venv/bin/python manage.py migrate --noinput" in text
    assert f"it would touch 127.0.0.1:{theirs['port']}" in text
    assert page(url) == {"notes": [["Tea"]], "last": "Tea"}

    client.close()
    steps, url = set_up(world.client(INSTALLERS))
    assert (steps, page(url)["notes"]) == ({}, [["Tea"]])


def test_a_node_app(world, clone):
    require("npm")
    git(clone("drizzle-notes"), "init")
    steps, url = set_up(world.client(INSTALLERS))
    assert steps == dict.fromkeys(("install-node", "copy-dotenv", "postgres", "migrate-drizzle"), "done")
    assert page(url) == [{"text": "Tea"}]
