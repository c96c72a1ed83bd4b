"""A service that does not speak HTTP has an address of its own kind, everywhere."""

import signal
import subprocess

import pytest
import trio

from actors.model.protocols import declared_scheme
from actors.model.spec import Spec
from actors.service.queries import takes_queries
from tests.support.processes import NURSERY, descendants, fixture_command, require

REDIS = "redis-server --port $PORT --bind 127.0.0.1 --save ''"


@pytest.mark.parametrize(
    ("cmd", "ready", "scheme"),
    [
        (REDIS, "", "redis"),
        (
            "mkdir -p data && LC_ALL=C exec /usr/lib/postgresql/15/bin/postgres -p $PORT",
            "log:ready",
            "postgresql",
        ),
        (r"C:\mongo\mongod.exe --port %PORT%", "", "mongodb"),
        ("builtin:redis", "", "redis"),
        ("node mail.js", "tcp", "tcp"),
        ("redis-server & npm run dev", "", ""),
        ("node server.js --store postgres", "", ""),
        ("postgrest app.conf", "", ""),
    ],
)
def test_a_row_shows_its_scheme_by_its_program_or_by_ready(cmd, ready, scheme):
    assert declared_scheme(Spec(cmd=cmd, ready=ready)) == scheme


def test_redis_behind_a_script_gets_no_http_address_and_no_http_request(world, client):
    require("redis-server")
    (world.project / "cache.sh").write_text(REDIS)
    result = client.serve("register", name="cache", cmd="sh cache.sh")
    [cache] = result["value"]["services"]
    assert cache["url"] == f"redis://localhost:{cache['port']}"
    assert "http" not in result["text"] and "namedUrl" not in cache

    opened = subprocess.run([*NURSERY, "open", cache["id"]], env=world.env, capture_output=True, text=True)
    assert opened.returncode != 0
    assert f"{cache['url']} does not speak HTTP" in opened.stderr

    (world.project / "edited.py").write_text("")
    client.serve("register", name="web", cmd=fixture_command("server"), after=["cache"])
    assert client.text("check", id="cache").startswith("ok: cache (it accepts connections, but does not")
    assert client.text("check", path="/env", browser=False).startswith("ok: web (GET /env gives 200")
    assert "SECURITY ATTACK" not in client.text("logs", id="cache")

    [server] = [process for process in descendants(cache["pid"]) if process.name() == "redis-server"]
    server.send_signal(signal.SIGSTOP)
    assert "takes no query" in client.text("check", id="cache")


def test_ready_tcp_gives_any_server_such_an_address_even_while_it_is_stopped(client):
    service = client.service("register", name="mail", cmd=fixture_command("server"), ready="tcp")
    assert (service["url"], service["answering"]) == (f"tcp://localhost:{service['port']}", True)
    assert client.service("stop", id="mail")["url"] == service["url"]


@pytest.mark.parametrize(
    ("scheme", "answer", "is_ready"),
    [
        ("redis", b"-LOADING Redis is loading the dataset in memory\r\n", False),
        ("redis", b"-NOAUTH Authentication required.\r\n", True),
        ("postgresql", b"E\0\0\0\x40SFATAL\0VFATAL\0C57P03\0Mthe database system is starting up\0\0", False),
        ("postgresql", b"R\0\0\0\x17\0\0\0\nSCRAM-SHA-256\0\0", True),
    ],
)
async def test_a_database_that_is_still_loading_is_not_ready(nursery, scheme, answer, is_ready):
    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(answer)

    [listener] = await nursery.start(
        lambda task_status: trio.serve_tcp(serve, 0, host="127.0.0.1", task_status=task_status)
    )
    assert await takes_queries(scheme, *listener.socket.getsockname()) is is_ready
