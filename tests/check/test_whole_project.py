"""A check across services and callers: whose log counts, how long an error stands, and what is hidden."""

import base64
import json
import os
import shutil
import subprocess
import sys

import pytest

from actors.check.messages import Check
from actors.fleet.views import Listing
from actors.peers.discovery import live_peers
from actors.peers.wire import ask_blocking
from actors.runtime.errors import Refusal
from tests.support.network import fetch
from tests.support.processes import FIXTURES, NURSERY, require
from tests.support.waiting import WAIT_TIMEOUT, until

NOTES = f"exec {sys.executable} -S notes.py"
# It reads a request and hangs up, as PostgreSQL does.
DATABASE = """import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
server.settimeout(60)
while True:
    with server.accept()[0] as connection:
        connection.recv(9999)
"""
# The server passes each POST to the worker as a job, through the pipe `jobs`.
ENQUEUING = """import http.server, os, pathlib, signal
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        pathlib.Path("jobs").write_text(self.path)
        self.send_response(204)
        self.end_headers()
signal.alarm(60)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
WORKER = """import pathlib, signal
signal.alarm(60)
while True:
    {"/mail": print}[pathlib.Path("jobs").read_text()]("sent", flush=True)
"""
LOG_IN = [{"fill": {"Email": "ann@shop.test", "Password": "hunter2 & co"}}, {"click": "Log in"}]
SAVE = [{"fill": {"Title": "Oolong"}}, {"click": "Save"}, {"see": "Saved"}]
PNG = b"\x89PNG"


@pytest.fixture
def broken(world, client):
    """Starts `web`, which passes `/api/` on to `api`. Gives the file that makes the API fail."""
    shutil.copy(FIXTURES / "notes.py", world.project)
    switch = world.project.parent / "broken"
    api = client.service("register", name="api", cmd=NOTES, env={"BROKEN": str(switch), "API_ONLY": "1"})
    client.serve("register", name="web", cmd=f"{NOTES} web", env={"API": str(api["port"])})
    return switch


def check(client, **arguments):
    result = client.serve("check", wait=50, **arguments)
    return result["value"]["check"], result["text"]


def command(world, *arguments, **options):
    return subprocess.run(
        [*NURSERY, "check", *arguments],
        **{"env": world.env, "cwd": world.project, "capture_output": True, "text": True} | options,
    )


def test_without_an_id_every_service_is_checked_and_with_a_path_the_one_with_pages(world, client, broken):
    (world.project / "db.txt").write_text(DATABASE)
    client.serve("register", name="db", cmd=f"exec {sys.executable} -S db.txt")
    client.serve("register", name="jobs", cmd="exec sleep 60", ready="start")
    client.serve("register", name="spare", cmd="exec sleep 59", start=False)
    verdict, text = check(client, browser=False)
    heading = text.splitlines()[0]
    assert verdict["ok"] and heading.startswith(
        "ok: web (GET / gives 200); api (GET / gives 404, which shows"
    )
    assert "db (it accepts connections, but does not speak HTTP); jobs (it runs" in heading
    assert "note: stopped, and so not checked: spare" in text
    assert check(client, path="/login", browser=False)[1].startswith("ok: web (GET /login gives 200)")
    assert check(client, id="db", path="/")[0]["verdict"] == "failed"
    assert check(client, id="jobs", path="/")[0]["verdict"] == "unverified"

    client.serve("register", id="jobs", cmd="sleep 0.3; exit 3", wait=0)
    until(lambda: client.show("jobs")["status"] == "exited")
    assert "process: jobs: exited with code 3" in check(client, browser=False)[1]
    client.serve("register", name="docs", kind="static")
    assert "give one as id: web, docs" in client.refusal("check", path="/login")
    for name in ("web", "docs"):
        client.serve("stop", id=name)
    assert "give one as id: api" in client.refusal("check", path="/login")


def test_an_error_stands_for_every_caller_until_its_request_succeeds(world, client, broken):
    broken.touch()
    post = [{"request": "POST /api/notes"}]
    verdict, text = check(client, id="web", path="/api/", browser=False)
    assert "> log: api: ValueError: cannot store ''\n>   at notes.py:" in text
    broken.unlink()
    other = world.client()
    verdict, text = check(other, id="web", path="/login", browser=False)
    assert verdict["ok"] and "an error on /api/ still stands" in text
    client.serve("register", name="site", kind="static")
    assert "still stands" not in check(other, id="site", browser=False)[1]
    assert check(other, id="web", path="/api/")[0]["ok"]
    assert "still stands" not in check(client, id="web", path="/login", browser=False)[1]

    broken.touch()
    assert check(client, id="api", steps=post)[0]["verdict"] == "failed"
    broken.unlink()
    verdict, text = check(other, id="api")
    assert not verdict["ok"] and "or a success of POST /api/notes" in text
    assert json.loads(command(world, "api", "--json").stdout)["check"] == verdict
    assert check(client, id="api", steps=post)[0]["ok"] and check(other, id="api")[0]["ok"]


def test_an_error_that_no_check_has_caused_ends_with_its_request_or_a_restart(client, broken):
    def cause():
        broken.touch()
        assert fetch(url)[0] == 500
        broken.unlink()
        until(lambda: '" 500' in client.service("logs", id="api")["log"][-1])

    url = client.show("api")["url"] + "api/notes"
    cause()
    assert check(client, id="api") == check(client, id="api") and not check(client, id="api")[0]["ok"]
    assert "an error on /api/notes still stands" in check(client, id="api", path="/api/other")[1]
    fetch(url)
    until(lambda: check(client, id="api")[0]["ok"])
    cause()
    client.serve("restart", id="api")
    assert check(client, id="api")[0]["ok"]


def test_a_job_that_fails_in_a_worker_fails_the_step_that_has_sent_it(world, client):
    os.mkfifo(world.project / "jobs")
    (world.project / "web.py").write_text(ENQUEUING)
    (worker := world.project / "worker.py").write_text(WORKER)
    client.serve("register", name="web", cmd=f"exec {sys.executable} -S web.py")
    client.serve("register", name="jobs", cmd=f"exec {sys.executable} -S worker.py", ready="start")
    worker.write_text(WORKER + "\n")
    verdict, text = check(client, steps=[{"request": "POST /mail"}], browser=False)
    assert verdict["ok"] and "note: jobs: worker.py is newer than the service" in text, text
    client.serve("restart", id="jobs")
    verdict, text = check(client, steps=[{"request": "POST /fax"}], browser=False)
    assert not verdict["ok"] and "log: jobs: KeyError: '/fax'" in text, text


def test_one_call_logs_in_submits_a_form_and_finds_the_servers_error(world, client, broken):
    require("chromium")
    verdict, text = check(client, path="/notes")
    assert (verdict["verdict"], verdict["ok"]) == ("unverified", False)
    assert text.startswith("unverified: web (GET /notes leads to /login, which gives 200") and "steps" in text

    broken.touch()
    result = client.serve("check", path="/login", steps=LOG_IN + SAVE, wait=50)
    text = result["text"]
    assert text.startswith("not ok: web") and len(text) < 1000
    lines = text.partition("in step 4, click")[2].splitlines()
    assert "POST /api/notes" in lines[1] and "500" in lines[1]
    assert "> log: api: ValueError: cannot store '<Title>'" in lines
    broken.unlink()
    later = client.serve("check", path="/login", wait=50)
    assert later["value"]["check"]["verdict"] == "failed"
    stored = [
        file.read_text() for suffix in ("checked", "verdict") for file in world.home.rglob(f"*.{suffix}")
    ]
    for value in ("Oolong", "hunter2", "ann@shop.test"):
        assert value not in json.dumps([result, later, stored])

    verdict, text = check(client, path="/notes", steps=SAVE)
    assert text.startswith("ok: web (GET /notes gives 200, a browser ran the page, 3 steps held)")
    assert "Oolong" not in text and "> ended at " in text
    assert not check(client, path="/notes", steps=[{"click": "Export"}])[0]["ok"]
    assert "nosuch is not defined" in check(client, path="/notes")[1]

    broken.touch()
    steps = [{"request": "POST /api/later", "json": "Oolong"}]
    errors = check(client, id="api", steps=steps)[0]["errors"]
    assert """cannot store '"<Title>"'""" in "".join(error["text"] for error in errors)


def test_the_command_keeps_its_cookies_in_a_nursery_and_saves_a_screenshot(world, client, broken):
    require("chromium")
    picture = world.project.parent / "page.png"
    done = command(world, "--path", "/login", "--steps", "-", "--wait", "50", input=json.dumps(LOG_IN))
    assert done.returncode == 0, done
    done = command(world, "--path", "/notes", "--screenshot", picture, "--viewport", "390x844", "--json")
    assert done.returncode == 0 and "screenshot" not in done.stdout
    assert picture.read_bytes()[:4] == PNG and int.from_bytes(picture.read_bytes()[16:20]) == 390
    done = command(world, "--path", "/notes", "--fresh")
    assert (done.returncode, done.stdout[:11]) == (1, "unverified:")

    result = client.serve("check", path="/login", screenshot=True)
    assert base64.b64decode(result["image"]["data"])[:4] == PNG
    assert "screenshot" not in result["value"]["check"]


def test_a_caller_that_may_be_in_a_sandbox_checks_in_its_own_process(world, client):
    client.serve("register", name="site", kind="static")
    [peer] = live_peers(world.settings.peer_dir)
    with pytest.raises(Refusal) as refusal:
        ask_blocking(peer, Check("site"), Listing, WAIT_TIMEOUT)
    assert refusal.value.problem.code == "check-not-here"
    confined = [require("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/var/tmp"]
    done = subprocess.run(
        [*confined, *NURSERY, "check", "--no-browser"], env=world.env, cwd=world.project, capture_output=True
    )
    assert (done.returncode, done.stdout[:8]) == (0, b"ok: site"), done
    assert list(world.settings.log_dir.glob("*.verdict")) == []
    done = command(world, "--json", env=world.env | {"DSH_NURSERY_BROWSER": "off"})
    assert json.loads(done.stdout)["check"]["browser"] == "off"
