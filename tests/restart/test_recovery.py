"""A bad change never leaves DSH down, and a kill at any stage leaves the truth and at most one host."""

import json
import os
import signal

import psutil
import pytest

from tests.restart.test_in_dsh import SERVER
from tests.support.dsh import url_in
from tests.support.network import fetch
from tests.support.processes import FIXTURES, alive, descendants
from tests.support.restartable_dsh import RestartableDsh
from tests.support.restarts import FINAL
from tests.support.waiting import WAIT_TIMEOUT, until


def add_saboteur(dsh, how):
    """A plugin that is harmless when it is added to a running DSH, and spoils a boot."""
    row = {"id": "saboteur", "name": str(FIXTURES / "saboteur.mjs"), "config": {"how": how}}
    patch = dsh.profile.dir / "cordis.patch.yml"
    good = patch.read_bytes()
    patch.write_text(json.dumps([{"insert": [row]}]))
    return patch, good


def hosts(dsh):
    def is_host(process):
        try:  # One that is forking would look like two.
            return process.cmdline() == dsh.argv != process.parent().cmdline() and alive(process)
        except psutil.Error:
            return False

    return [process for process in descendants() if is_host(process)]


def test_a_broken_patch_is_refused_and_dsh_stays_up(world):
    dsh = RestartableDsh(world).start()
    session, boot, patch = dsh.session(), dsh.boot_id(), dsh.profile.dir / "cordis.patch.yml"
    patch.write_text("[]\n- id: [")
    refusal = dsh.restart(session)
    assert "would not boot" in refusal
    assert f"{patch}: YAMLException" in refusal
    assert dsh.restarts.report() == {}

    patch.write_text("[]")
    dsh.schedule(session, delaySeconds=3)
    patch.write_text("")
    dsh.restarts.finish("error")
    assert str(patch) in dsh.wait_resumed(session, containing="did not happen")
    assert dsh.boot_id() == boot


@pytest.mark.exhaustive
def test_a_change_that_hangs_the_boot_is_rolled_back_and_the_agent_hears_why(world):
    dsh = RestartableDsh(world, {"healthSeconds": 30}).start()
    session = dsh.session()
    url = url_in(dsh.serve(session, "register", cmd=SERVER))
    patch, good = add_saboteur(dsh.wait_booted_for_good(), "hang")
    dsh.schedule(session)
    report = dsh.restarts.finish("ok")
    assert patch.read_bytes() == good
    assert report["rolledBack"]["files"] == [str(patch)]
    assert (
        "saboteur" in (dsh.restarts.dir / "failed" / report["id"] / patch.relative_to(world.home)).read_text()
    )
    told = dsh.wait_resumed(session)
    assert "NOT in effect" in told
    assert "not up within 30 s" in told
    assert fetch(url)[0] == 200
    assert [host.pid for host in hosts(dsh)] == [report["newPid"]]


@pytest.mark.exhaustive
def test_with_rollback_off_the_files_stay_and_a_start_by_hand_tells_the_agent(world):
    dsh = RestartableDsh(world, {"rollBack": False}).start()
    session = dsh.session()
    patch, good = add_saboteur(dsh.wait_booted_for_good(), "throw")
    dsh.schedule(session)
    assert "the saboteur strikes" in dsh.restarts.finish("relaunch-failed")["error"]
    assert "saboteur" in patch.read_text()
    assert hosts(dsh) == []
    patch.write_bytes(good)
    dsh.process.wait()
    assert "the saboteur strikes" in dsh.start().wait_resumed(session)


@pytest.mark.exhaustive
def test_a_host_whose_plugin_does_not_answer_is_restarted_from_outside(world):
    dsh = RestartableDsh(world, {"maxWaitSeconds": 0}).start()
    session = dsh.session()
    dsh.restart(session, delaySeconds=3)
    dsh.process.send_signal(signal.SIGSTOP)
    report = dsh.restarts.finish("ok")
    assert (report["inPlace"], report["quietBy"]) == (False, "session-files")
    dsh.wait_resumed(session)


def test_a_host_that_is_quit_stays_quit_and_its_next_start_prompts_nobody(world):
    dsh = RestartableDsh(world).start()
    session = dsh.session()
    dsh.restart(session, delaySeconds=50)
    dsh.stop(signal.SIGINT)
    dsh.restarts.finish("exited-early")
    dsh.start()
    until(lambda: dsh.restarts.read("resume.json") is None)
    assert dsh.prompts(session, "has restarted") == []


@pytest.mark.exhaustive
def test_ctrl_c_during_the_new_boot_is_a_quit_too(world):
    dsh = RestartableDsh(world).start()
    dsh.schedule(dsh.session())
    dsh.restarts.reach("relaunched")
    # The old host reports just before its `execve`, which discards a signal that it has not handled yet.
    until(lambda: dsh.process.send_signal(signal.SIGINT) or dsh.process.poll() is not None)
    assert "quit as it booted" in dsh.restarts.finish("exited-early")["note"]
    assert hosts(dsh) == []


# By stage and victim: how the restart ends, and whether there is a host afterwards.
KILLS = {
    ("waiting", "helper"): ("lost", 1),
    ("waiting", "nursery"): ("ok", 1),
    ("waiting", "host"): ("exited-early", 0),
    ("stopping", "helper"): ("ok", 1),
    ("stopping", "nursery"): ("ok", 1),
    ("stopping", "host"): ("exited-early", 0),
    ("booting", "helper"): ("ok", 1),
    ("booting", "nursery"): ("ok", 1),
    ("booting", "host"): ("ok", 1),
}
ALWAYS_RUN = ("stopping", "helper")


@pytest.mark.parametrize(
    ("stage", "victim"),
    [kill if kill == ALWAYS_RUN else pytest.param(*kill, marks=pytest.mark.exhaustive) for kill in KILLS],
)
def test_a_kill_at_any_stage_leaves_a_truthful_status_and_never_two_hosts(world, stage, victim):
    # A plugin that takes its time to unload and to load keeps each stage open for the kill.
    slow = {"id": "slow", "name": str(FIXTURES / "saboteur.mjs"), "config": {"how": "dawdle"}}
    dsh = RestartableDsh(world, rows=[{"insert": [slow]}], env={"DSH_NURSERY_GRACE": "2"}).start()
    session = dsh.session()
    dsh.serve(session, "register", cmd=f"trap '' TERM; {SERVER}")
    nursery = dsh.nursery
    helper = dsh.schedule(session, delaySeconds=3 if stage == "waiting" else 0)["helperPid"]
    if stage == "stopping":
        until(lambda: "unloading" in dsh.output)
    elif stage == "booting":
        dsh.restarts.reach("relaunched")
        nursery = until(lambda: dsh.nursery)
    os.kill({"helper": helper, "nursery": nursery.pid, "host": dsh.process.pid}[victim], signal.SIGKILL)

    expected, host_count = KILLS[stage, victim]

    def over():
        assert len(hosts(dsh)) <= 1
        return not alive(helper) and (expected == "lost" or dsh.restarts.report()["state"] in FINAL)

    until(over, 2 * WAIT_TIMEOUT)
    status = dsh.restarts.ask()
    pending, last = status["pending"]["state"], status["last"]["state"]
    assert (pending, last) == (("lost", "waiting") if expected == "lost" else ("finished", expected))
    until(lambda: len(hosts(dsh)) == host_count)
    if host_count:
        dsh.wait_resumed(session, containing="did not happen" if expected == "lost" else "is done")
