"""Usual ports with real runs. `tests/project/test_usual_ports.py` has which mentions count."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from actors.registry.ports import is_free
from tests.fleet.test_dev import SERVER, declare, dev
from tests.support.client import Refused
from tests.support.git import with_worktree
from tests.support.network import environment_of, listen
from tests.support.processes import FIXTURES
from tests.support.waiting import until


class Pair:
    """A web server and an API that name each other's usual ports."""

    def __init__(self, world):
        self.directory = world.project
        self.api, self.web = world.ports[-2:]
        for name in ("api", "web"):
            (self.directory / name).mkdir()
        self.declare()
        self.write("web/.env", f"API=http://me:sencha@localhost:{self.api}/v1\nOTHER=1\n")
        self.write("api/main.py", f'ORIGIN = os.environ.get("WEB", "http://localhost:{self.web}")')

    def declare(self, **api):
        declare(
            self.directory,
            api={"dir": "api", "cmd": SERVER, "usualPort": self.api, **api},
            web={"dir": "web", "cmd": SERVER, "usualPort": self.web, "after": ["api"]},
        )

    def write(self, file, text):
        (self.directory / file).write_text(text)


@pytest.fixture
def pair(world):
    return Pair(world)


def port_of(service):
    return int(service["url"].rstrip("/").rpartition(":")[2])


def failure_of(client, **arguments):
    with pytest.raises(Refused) as refused:
        dev(client, **arguments)
    return str(refused.value)


def test_a_service_runs_on_its_usual_port_and_keeps_its_assigned_one(client, pair):
    services, text = dev(client)
    api, web = services["api"], services["web"]
    assert (port_of(api), port_of(web), api["usualPort"]) == (pair.api, pair.web, pair.api)
    assert {api["port"], web["port"]}.isdisjoint({pair.api, pair.web})
    env = environment_of(web)
    assert [int(env[name]) for name in ("PORT", "LOCALHOST_PORT", "PORT_API")] == [
        pair.web,
        pair.web,
        pair.api,
    ]
    assert "API" not in env
    assert "note" not in text


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "::1"])
def test_beside_a_stranger_the_mentions_follow_and_no_value_is_shown(world, client, pair, host):
    if host == "::1" and not socket.has_dualstack_ipv6():
        pytest.skip("no IPv6")
    with listen(pair.api, host):
        services, text = dev(client)
    api, web = services["api"], services["web"]
    assert (port_of(api), port_of(web)) == (api["port"], pair.web)
    assert environment_of(web)["API"] == f"http://me:sencha@localhost:{api['port']}/v1"
    assert "WEB" not in environment_of(api)
    assert f"port {pair.api} is taken by {psutil.Process().name()} (pid {os.getpid()})" in text
    assert f"api is on port {api['port']}, which is passed in API" in text
    stored = b"".join(file.read_bytes() for file in world.home.rglob("*") if file.is_file())
    assert "sencha" not in f"{text}{services}{stored}"


def test_two_nurseries_that_start_two_worktrees_at_once_give_all_usual_ports_to_one(world, pair):
    first, second = world.client(), world.client()
    second.work_in(with_worktree(pair.directory))
    calls = [client.submit_tool("serve", action="dev", wait=25) for client in (first, second)]
    results = [{it["name"]: it for it in call.result(30)["value"]["services"]} for call in calls]
    usual, moved = sorted(results, key=lambda services: port_of(services["api"]) != pair.api)
    assert (port_of(usual["api"]), port_of(usual["web"])) == (pair.api, pair.web)
    assert [port_of(it) for it in moved.values()] == [it["port"] for it in moved.values()]
    assert environment_of(moved["api"])["WEB"] == f"http://localhost:{moved['web']['port']}"
    assert f":{moved['api']['port']}/" in environment_of(moved["web"])["API"]


def test_a_mention_that_cannot_follow_starts_nothing_and_both_ways_on_work(client, pair):
    pair.write("web/main.js", f'\nfetch("http://localhost:{pair.api}/items")')
    other = with_worktree(pair.directory)
    dev(client)
    text = failure_of(client, dir=str(other))
    for words in (
        f"({pair.directory})",
        "web/main.js:2",
        "process.env.API_URL ??",
        f"down with dir {pair.directory}",
    ):
        assert words in text
    assert not [it for it in client.services() if it["dir"].startswith(str(other)) and it.get("pid")]

    client.serve("down")
    assert port_of(dev(client, dir=str(other))[0]["api"]) == pair.api
    pair.write("web/main.js", f'fetch(process.env.API_URL ?? "http://localhost:{pair.api}")')
    services, _ = dev(client)
    assert environment_of(services["web"])["API_URL"] == f"http://localhost:{services['api']['port']}"


def test_a_client_starts_beside_its_own_api_that_runs_outside_but_not_beside_another_worktrees(client, pair):
    pair.write("web/main.js", f'fetch("http://localhost:{pair.api}")')
    other, env = with_worktree(pair.directory), {"PORT": str(pair.api)}
    with subprocess.Popen(
        [sys.executable, "-S", FIXTURES / "server.py"], cwd=pair.directory / "api", env=env
    ) as api:
        try:
            until(lambda: not is_free(pair.api))
            assert "web/main.js:1" in failure_of(client, dir=str(other))
            services, text = dev(client)
            assert f"runs outside the nursery, at http://localhost:{pair.api}/" in text
            assert (services["api"]["status"], services["web"]["status"]) == ("stopped", "running")
            assert environment_of(client.service("restart", id="web"))["PORT_API"] == str(pair.api)
            assert "api runs outside the nursery" in client.text("check", id="web", browser=False)
        finally:
            api.kill()
    services, _ = dev(client)
    assert (port_of(services["api"]), services["web"]["after"]) == (pair.api, ["api"])


def test_a_service_that_changes_its_port_takes_its_running_clients_along(client, pair):
    def api_of_web():
        web = client.show("web")
        return web["status"] == "running" and environment_of(web).get("API", "as in the file")

    dev(client)
    client.serve("stop", id="api")
    with listen(pair.api):
        api = client.service("start", id="api")
        until(lambda: api_of_web() == f"http://me:sencha@localhost:{api['port']}/v1")
    assert port_of(client.service("restart", id="api")) == pair.api
    until(lambda: api_of_web() == "as in the file")


def test_keep_alive_and_auto_start_choose_the_port_anew(world, pair):
    pair.declare(keepAlive=True)
    first = world.client()
    dev(first)
    first.serve("register", id="api", autoStart=True)
    first.close()
    with listen(pair.api):
        second = world.client()
        until(lambda: second.show("api")["status"] == "running")
        api = second.show("api")
        assert port_of(api) == api["port"]
    psutil.Process(api["pid"]).kill()
    until(lambda: not is_free(pair.api) and port_of(second.show("api")) == pair.api)


def test_of_two_services_with_one_usual_port_the_one_that_can_follow_yields(client, pair):
    declare(
        pair.directory,
        **{name: {"dir": name, "cmd": SERVER, "usualPort": pair.web} for name in ("api", "web")},
    )
    pair.write("web/auth.js", f'const site = "http://localhost:{pair.web}"')
    services, _ = dev(client)
    assert port_of(services["web"]) == pair.web
    assert environment_of(services["api"])["WEB"] == f"http://localhost:{services['api']['port']}"


def test_a_row_of_an_earlier_dev_gets_its_usual_port_at_the_next(client, pair):
    declare(pair.directory, api={"dir": "api", "cmd": SERVER})
    before = dev(client)[0]["api"]
    pair.declare()
    after = dev(client)[0]["api"]
    assert (after["id"], after["port"], port_of(after)) == (before["id"], port_of(before), pair.api)


def test_register_takes_no_usual_port(client):
    assert "usualPort" in client.refusal("register", cmd=SERVER, usualPort=3000)


def test_an_updated_row_that_is_refused_for_its_port_is_not_called_restarted(client, pair):
    declare(pair.directory, api={"dir": "api", "cmd": SERVER})
    dev(client)
    pair.declare()
    pair.write("web/main.js", f'fetch("http://localhost:{pair.api}/items")')
    with listen(pair.api, "127.0.0.1"):
        text = failure_of(client)
    assert "web/main.js:1" in text and "restarted" not in text
