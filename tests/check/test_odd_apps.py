"""Apps that are less tidy than a framework's template."""

import sys

import pytest

from tests.check.test_verdict import check, faults
from tests.support.processes import require
from tests.support.verdicts import CASES, App
from tests.support.waiting import until

PYTHON = """
import faulthandler, http.server, os, time, traceback

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        known = "user=1" in self.headers.get("Cookie", "")
        onward = {"/login": "/cart", "/cart": "" if known else "/login"}.get(self.path)
        self.send_response(302 if onward else 200)
        self.send_header("Location", onward)
        self.send_header("Content-Type", "text/html")
        if self.path == "/login":
            self.send_header("Set-Cookie", "user=1; HttpOnly; Secure")
        self.end_headers()
        if self.path == "/flood":
            try:
                1 / 0
            except ZeroDivisionError:
                print(traceback.format_exc() + "more\\n" * 900, flush=True)
        while self.path == "/stream":
            self.wfile.write(b"more")
            time.sleep(0.02)
        self.wfile.write(b"<![odd]><script type=text/template src=/nothing></script>")

faulthandler.dump_traceback_later(60, exit=True)
http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NODE = """const config = require("./config.json");
setTimeout(process.exit, 60_000);
const server = require("http").createServer((_, response) => response.writeHead(config.status).end());
setTimeout(() => server.listen(process.env.PORT, "127.0.0.1"), 200);
"""


def test_a_login_odd_markup_and_a_stream_are_no_faults_and_a_flood_hides_none(world, client):
    (world.project / "app.py").write_text(PYTHON)
    client.serve("register", name="api", cmd=f"exec {sys.executable} -S app.py")
    (world.project / "scripts").mkdir()
    (world.project / "scripts" / "seed.py").touch()
    assert faults(client, path="/cart", browser=False) == []
    assert faults(client, path="/stream", browser=False) == []
    until(lambda: client.service("logs", id="api", grep="[Errno")["log"])
    [(_, error)] = faults(client, path="/flood", browser=False)
    assert error.startswith("ZeroDivisionError")


@pytest.mark.parametrize("watches", [False, True])
def test_json_that_node_imports_is_code(world, client, watches):
    (world.project / "server.js").write_text(NODE if watches else NODE + "require('fs').readdirSync('.');")
    (config := world.project / "config.json").write_text('{"status": 200}')
    client.serve("register", name="api", cmd=f"exec {require('node')} {'--watch' * watches} server.js")
    (world.project / "scripts").mkdir()
    for unread in ("orders.json", "eslint.config.js", "karma.conf.js", "scripts/seed.js"):
        (world.project / unread).write_text("[]")
    assert faults(client) == []
    if not watches:  # A server may load such a folder without naming its files.
        (tool := world.project / "src" / "tools" / "weather.js").parent.mkdir(parents=True)
        tool.touch()
        assert check(client)[0]["verdict"] == "unverified"
    config.write_text('{"status": 500}')
    assert ("gives 500" if watches else "config.json is newer than the service") in check(client)[1]
    if watches:
        config.write_text('{"status": 200}')
        (world.project / "seed.js").touch()
        assert faults(client) == []


@pytest.mark.parametrize("watches", [False, True])
def test_a_second_server_of_a_service_must_load_its_edit_too(world, client, watches):
    (world.project / "config.json").write_text('{"status": 200}')
    (world.project / "web.js").write_text(NODE)
    (api := world.project / "api.js").write_text(sound := NODE.replace("process.env.PORT", "0"))
    node = require("node")
    client.serve("register", name="app", cmd=f"{node} {'--watch' * watches} api.js & {node} web.js | cat")
    assert check(client)[0]["ok"]
    api.write_text(f"nosuch();\n{sound}")
    assert ("nosuch is not defined" if watches else "api.js is newer than the service") in check(client)[1]
    api.write_text(sound)
    assert check(client)[0]["verdict"] == ("ok" if watches else "unverified")


def test_a_crash_that_keep_alive_has_covered_is_noted_once(world, client):
    cmd = "test -e ran && exec sleep 50; touch ran; sleep 0.2; exit 1"
    client.serve("register", name="worker", cmd=cmd, ready="start", keepAlive=True, wait=0)
    until(lambda: (worker := client.show("worker")).get("restarts") and worker["status"] == "running")
    assert "after a crash" in client.text("check", id="worker")
    assert "after a crash" not in client.text("check", id="worker")


@pytest.mark.exhaustive
def test_awkward_pages_are_told_from_broken_ones(world):
    assert not App(world, "pages").wrong_trials(
        "Web Worker",
        "a CDN that does not resolve and is not needed",
        "redirect to the login",
        "typo beside a script from a CDN",
        "inline script that the CSP blocks",
        "blank page that loads its data by POST",
    )


@pytest.mark.parametrize("group", ["node", pytest.param("node-without-git", marks=pytest.mark.exhaustive)])
def test_an_edit_is_noticed_wherever_the_file_is(world, group):
    assert not App(world, group).wrong_trials(*(case.name for case in CASES[group]))


def test_a_page_whose_api_holds_its_port_but_has_crashed_fails_with_the_traceback(world, client):
    require("chromium")
    (world.project / "api.py").write_text("from fastapi import FastAPI\napp = FastAPI()\n")
    command = f"exec {sys.executable} -m uvicorn api:app --reload --port $PORT"
    api = client.service("register", name="api", cmd=command)
    (world.project / "index.html").write_text(f"<h1>Shop</h1><script>fetch('{api['url']}me')</script>")
    client.serve("register", name="web", kind="static")
    assert client.serve("check", id="api", wait=50)["value"]["check"]["ok"]
    (world.project / "api.py").write_text("from fastapi import Fast\n")
    text = client.text("check", id="web", wait=50)
    assert text.startswith("not ok:") and "ImportError" in text, text
