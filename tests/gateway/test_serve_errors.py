"""An agent reads one error, and gets the next call right."""

import pytest

from tests.support.network import environment_of
from tests.support.processes import fixture_command

SERVER = f"exec {fixture_command('server')}"


def test_what_is_unambiguous_is_accepted(client):
    client.serve("register", name="db", kind="static", start="false")
    service = client.service(
        "register", name="web", cmd=SERVER, wait="30", env={"N": 3, "ON": True}, after="db"
    )
    assert {"N": "3", "ON": "true"}.items() <= environment_of(service).items()
    assert client.service("restart", name="web")["pid"] != service["pid"]
    assert client.service("stop", name="web")["status"] == "stopped"


def test_the_right_spelling_is_named(world, client):
    for arguments, advice in (
        ({"command": "x"}, "`command`: write cmd"),
        ({"cwd": "."}, "`cwd`: write dir"),
        ({"autostart": True}, "write autoStart"),
        ({"env_file": ".env"}, "write envFile"),
        ({"port": 3000}, "make cmd listen on $PORT"),
        ({"colour": "red"}, "there are action, id"),
        ({"wait": "30s"}, "write seconds as a number"),
        ({"kind": "worker"}, "a worker is spawned, with ready"),
        ({"dir": "index.html", "kind": "static"}, f"is a file; give its directory {world.project} as dir"),
    ):
        assert advice in client.refusal("register", **arguments)
    assert "use register" in client.refusal("edit", id="web")
    assert "for one service use stop" in client.refusal("down", id="web")
    assert client.services() == []


def test_no_argument_is_ignored_in_silence(client):
    assert "cmd has no effect on a static service" in client.text(
        "register", name="web", kind="static", cmd="x"
    )
    assert client.text("stop", id="web", env={"A": "1"}, grep="x").endswith(
        "note: stop does not use env, grep"
    )
    assert "note" not in client.text("stop", id="web", cmd="", kind="spawned", env={}, after=[], start=True)


def test_a_name_that_is_cut_is_said_to_be_and_still_finds_it(client):
    assert "its name is cut to 60 characters" in client.text("register", name="n" * 70, kind="static")
    assert client.service("stop", id="n" * 70)["name"] == "n" * 60


@pytest.mark.parametrize("folder", [".venv/bin", "node_modules/.bin"])
def test_a_program_that_is_not_found_is_looked_for_in_the_project(world, client, folder):
    (world.project / folder).mkdir(parents=True)
    (world.project / folder / "shopctl").touch(0o755)
    assert f"the project has it: write {folder}/shopctl" in client.refusal("register", cmd="shopctl serve")


def test_source_is_explained_where_sh_lacks_it(client):
    # What dash prints; where /bin/sh is bash, there is nothing to explain.
    refusal = client.refusal("register", cmd="echo '/bin/sh: 1: source: not found'; exit 127")
    assert "source is not in /bin/sh" in refusal


def test_a_missing_toolchain_is_named(client):
    assert "install Elixir" in client.refusal("register", cmd="PATH=/nowhere mix phx.server")


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ('{"id": "a", "dir": "/"} // mine', "a comment, which JSON does not allow"),
        ('{"id": "a", "dir": "/"},', "a trailing comma"),
        ('{"id": "a", "dir": "/",\n}', "a trailing comma"),
        ('{"id": "a", "dir": "/", "command": "x"}', '"command" in services.json is ignored; write "cmd"'),
        ('{"id": "a", "dir": "/", "autostart": true}', 'write "autoStart"'),
        ('{"id": "a", "cwd": "/"}', 'write "dir"'),
    ],
)
def test_a_slip_in_the_registry_is_named(world, client, row, advice):
    world.write_registry(f'{{"services": [{row}\n]}}'.encode())
    assert advice in client.text("list")
