import sys

import pytest

from actors.registry.ports import is_free
from tests.support.network import fetch
from tests.support.npm import NEXT_OFFLINE, next_project, npm_project
from tests.support.processes import alive, descendants
from tests.support.waiting import until


def test_vite_python_and_a_build_run_together_and_die_with_their_host(world, vite_dist):
    npm_project("vite-app", world.project)
    client = world.client({"npm_config_update_notifier": "false"}, own_host=True)
    calls = [
        client.submit_tool("serve", action="register", wait=60, **arguments)
        for arguments in (
            {"name": "vite", "cmd": "npm run dev -- --port $PORT"},
            {"name": "python", "cmd": f"{sys.executable} -m http.server $PORT --bind 127.0.0.1"},
            {"name": "dist", "kind": "static", "dir": str(vite_dist)},
        )
    ]
    services = [call.result(90)["value"]["services"][0] for call in calls]
    for service, telltale in zip(services, ("/@vite/client", "/src/main.js", "/assets/index-"), strict=True):
        assert telltale in fetch(service["url"])[1]
    until(lambda: "VITE v" in client.serve("logs", id="vite")["text"])

    everything = descendants(client.process.pid)
    client.process.kill()
    until(lambda: not any(map(alive, everything)))
    assert all(is_free(service["port"]) for service in services)


@pytest.mark.exhaustive
def test_a_next_app_hydrates_at_the_url_that_it_is_given(world, page):
    next_project(world.project)
    service = world.client(NEXT_OFFLINE).service("register", cmd="npm run dev", wait=25)
    page.goto(service["url"], timeout=120_000)  # The first request compiles the page.
    page.get_by_role("heading", name="hydrated").wait_for()
    assert fetch(f"http://127.0.0.1:{service['port']}/")[0] == 200


def test_vites_base_path_is_in_its_url(world):
    npm_project("vite-app", world.project)
    client = world.client({"npm_config_update_notifier": "false", "FORCE_COLOR": "1"})
    service = client.service("register", name="web", cmd="npm run dev -- --port $PORT --base /shop/", wait=25)
    until(lambda: client.show("web")["url"] == f"http://localhost:{service['port']}/shop/")
