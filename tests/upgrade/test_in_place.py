"""The package is upgraded under a running nursery of the last release, which goes on to start our files."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.client import Refused
from tests.support.control import Control, StandIn
from tests.support.dsh import url_in
from tests.support.network import fetch, listen
from tests.support.processes import FIXTURES, alive, fixture_command
from tests.support.restartable_dsh import RestartableDsh
from tests.support.restarts import Restarts, StandInHost, far_from_the_test
from tests.support.waiting import PATIENCE, until
from tests.support.wheel import CHECKOUT
from tests.upgrade.conftest import Installation

SERVER = f"exec {fixture_command('server')}"


def dsh_with(released, world, config=None):
    dsh = RestartableDsh(world, config)
    subprocess.run([*released.program, "install"], env=dsh.env, check=True, capture_output=True)
    return dsh.start()


def test_self_restart_leads_to_the_new_package_under_the_old_plugin(world, released):
    dsh = dsh_with(released, world)
    session = dsh.session()
    url = url_in(dsh.serve(session, "register", name="web", cmd=SERVER))
    released.upgrade()
    # The old nursery schedules the first, and a new one the second.
    for prompt in ("Upgraded once.", "Restarted again."):
        dsh.schedule(session, continuePrompt=prompt)
        report = dsh.restarts.finish("ok")
        assert (report["inPlace"], report["health"], report["quietBy"]) == (True, "boot-id", "agents")
        dsh.wait_resumed(session, containing=prompt)
        assert fetch(url)[0] == 200
        assert dsh.nursery.cmdline()[0] == released.python
        assert urlsplit(url_in(dsh.serve(session, "restart", id="web"))).port == urlsplit(url).port
        assert dsh.services()["web"]["status"] == "running"


def test_self_restart_works_in_a_nursery_that_had_not_yet_loaded_it(world, released):
    def self_restart(action, **arguments):
        return old.submit_tool("self_restart", action=action, **arguments).result(PATIENCE)["value"]

    restarts, dsh = Restarts(world), world.project / "dsh"
    dsh.symlink_to(os.path.realpath(sys.executable))
    program = far_from_the_test(dsh, "-I", "-S", FIXTURES / "host.py", *released.program)
    old = world.client(restarts.env, program=program)
    old.services()
    released.upgrade()
    assert self_restart("cancel")["error"] == "no restart has been scheduled"
    plan = self_restart("schedule", delaySeconds=1, relaunchCommand="exec sleep 55")["data"]["plan"]
    assert alive(restarts.finish("ok")["newPid"])
    assert not alive(plan["targetPid"])


def test_the_releases_report_and_waiting_prompt_open_whole(world, released):
    dsh = dsh_with(released, world, {"resumeDelayMs": 600_000})
    session = dsh.session()
    dsh.schedule(session, reason="旧版", continuePrompt="Written by the release.")
    report = dsh.restarts.finish("ok")
    dsh.stop()
    assert dsh.restarts.read("resume.json")

    released.upgrade()
    dsh.patch({"id": "dsh-nursery", "config": {"resumeDelayMs": 0}})
    dsh.start().wait_resumed(session, containing="Written by the release.")
    status = dsh.restarts.ask()
    assert (status["last"], status["pending"]["state"]) == (report, "finished")
    del report["killList"]
    assert dsh.control("restarts")["recent"] == [report]


def test_the_releases_pending_restart_is_shown_and_can_be_cancelled(world, released):
    def schedule(pid, delay):
        flags = "--target-pid", pid, "--delay", delay, "--reason", "旧版"
        return restarts.ask("schedule", *flags, program=released.program)["id"]

    restarts = Restarts(world)
    schedule(StandInHost(restarts).pid, 0)
    report = restarts.finish("ok")
    pending = schedule(report["newPid"], 50)
    before = restarts.ask(program=released.program)
    released.upgrade()
    after = restarts.ask(program=released.program)
    assert (after["last"], after["pending"]) == (before["last"], before["pending"])
    overview = Control.of(world.client()).get("restarts")
    del report["killList"]
    assert (overview["pending"]["id"], overview["recent"]) == (pending, [report])
    assert restarts.ask("cancel")["helperExited"]
    restarts.finish("canceled")


@pytest.mark.parametrize("containment", ["", "macos"])
def test_its_first_service_runs_under_our_keeper_and_ends_with_it(world, released, containment):
    old = world.client({"DSH_NURSERY_CONTAINMENT": containment}, program=released.program)
    old.services()
    released.upgrade()
    web = old.service("register", name="web", cmd=SERVER)
    fetch(web["url"] + "exit/3")
    until(lambda: old.show("web").get("exitCode") == 3)
    with listen(web["port"]), pytest.raises(Refused, match=r"is taken by .*pid"):
        old.serve("start", id="web")
    stopped = old.service("start", id="web")["pid"]
    orphan = old.service("restart", id="web")["pid"]
    assert (alive(stopped), alive(orphan)) == (False, True)
    old.process.kill()
    until(lambda: not alive(orphan))


def test_its_open_panel_still_reveals_a_folder(world, released, tmp_path):
    opener = StandIn(tmp_path / "bin" / "xdg-open")
    old = world.client({"PATH": str(opener.path.parent)}, program=released.program)
    site, control = old.service("register", kind="static"), Control.of(old)
    control.get("list")
    released.upgrade()
    assert control.post("reveal", id=site["id"])["opened"] == str(world.project)
    assert until(lambda: opener.calls)[0]["arguments"] == [f"{world.project}/"]


def test_code_that_no_longer_fits_after_an_upgrade_names_that(world, tmp_path):
    present = Installation(tmp_path / "present", CHECKOUT)
    client = world.client(program=present.program)
    client.services()
    present.upgrade()
    (present.packages / "actors/fleet/dev.py").write_text("from actors.settings import A_NEW_NAME")
    assert client.refusal("dev").startswith("dsh-nursery was upgraded while it ran; restart its host")
    assert "ImportError" in client.take_stderr()
