"""The real DSH and both official MCP clients, on one home."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dsh import Dsh
from tests.support.mcp import LANGUAGES, Agent
from tests.support.network import fetch
from tests.support.processes import alive, fixture_command, require
from tests.support.waiting import until

SERVER = f"exec {fixture_command('server')}"
EACH = 8


@pytest.mark.exhaustive
def test_each_sees_all_stops_anothers_and_takes_only_its_own_along(world):
    require("bwrap")
    python, typescript = (Agent(world, language) for language in LANGUAGES)
    dsh = Dsh(world).install().start()
    session = dsh.session()
    dsh.serve(session, "register", name="a", cmd=f"{SERVER} # a")
    b = python.service("register", name="b", cmd=f"{SERVER} # b")
    c = typescript.service("register", name="c", cmd=f"{SERVER} # c")
    expected = [("running", host) for host in ("DSH web", "python-client", "typescript-client")]
    for services in (dsh.services().values(), python.services(), typescript.services()):
        assert [(it["status"], it["owner"]["host"]) for it in services] == expected

    dsh.control("restart", id="b")
    assert not alive(b["pid"])
    assert "owned by python-client" in dsh.serve(session, "logs", id="b").text
    assert typescript.service("restart", id="a")["sandbox"]["mode"] == "workspace-write"
    python.service("stop", id="c")
    assert not alive(c["pid"])

    # Only DSH has the sandbox that a session's restart must run in.
    c = typescript.service("start", id="c")
    assert "so it runs in that sandbox" in dsh.serve(session, "restart", id="c").text
    assert not alive(c["pid"])
    assert typescript.service("logs", id="c")["owner"]["host"] == "DSH web"

    dsh.process.kill()
    until(lambda: [it["status"] for it in typescript.services()] == ["stopped", "running", "stopped"])
    assert fetch(b["url"])[0] == 200


def test_racing_them_loses_no_row_shares_no_port_and_starts_no_second_copy(world):
    agents = [Agent(world, language) for language in LANGUAGES]
    dsh = Dsh(world).install().start()
    for number in range(EACH):
        agents[0].service("register", name=f"shared{number}", cmd=f"echo >> {number}; {SERVER}", start=False)

    def race(host, act):
        pids = []
        for number in range(EACH):
            (own := world.project / f"{host}-{number}").mkdir()
            act("register", kind="static", dir=str(own))
            pids.append(act("start", id=f"shared{number}")["pid"])
        return pids

    def in_dsh(action, **body):
        return dsh.control("create" if action == "register" else action, **body)["service"]

    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(race, range(3), [in_dsh, *(agent.service for agent in agents)])
    assert others == [first, first]
    assert len({row["port"] for row in world.rows()}) == len(world.rows()) == 4 * EACH
    assert {(world.project / str(number)).read_text() for number in range(EACH)} == {"\n"}
