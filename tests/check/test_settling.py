"""When an edit counts as loaded, for made-up servers on trio's clock. The edit is made at 100 s."""

from dataclasses import replace

import pytest
import trio

from actors.check.edits import Edit
from actors.check.monitor import SAMPLE_INTERVAL
from actors.check.reloading import Changes
from actors.check.settling import BUSY_TIMEOUT, Observation, wait_loaded

EDITED, WAIT = 100.0, 15.0
RELOADED = Changes(Edit(EDITED, "prices.py"), restarts=True, watched="main.py")
IN_PLACE = Changes(noticed=EDITED, lag=0.5)


class Server:
    """Each of `story` is the seconds after the edit, and what is seen from then on."""

    def __init__(self, *story, since=50.0, watches=(), missing=()):
        self.story, self.watches, self.missing = list(story), watches, missing
        self.seen, self.touched = Observation(0, code_since=since, idle=True), []

    def look(self):
        now = EDITED + trio.current_time()
        while self.story and self.story[0][0] <= trio.current_time():
            self.seen = replace(self.seen, **self.story.pop(0)[1])
        return replace(self.seen, now=now)

    async def observe(self):
        await trio.sleep(SAMPLE_INTERVAL)
        return self.look()

    async def touch(self, path):
        if path not in self.missing:
            self.touched.append(path)
            if path in self.watches:
                self.story.append(replaced_at(trio.current_time() + 0.2))
        return path not in self.missing

    async def settle(self, changes, wait=WAIT):
        outcome = await wait_loaded(changes, self.look(), EDITED + wait, self.observe, self.touch)
        return outcome, pytest.approx(trio.current_time(), abs=3 * SAMPLE_INTERVAL)


def replaced_at(seconds, **seen):
    return seconds, {"code_since": EDITED + seconds, "stirred": EDITED + seconds, **seen}


@pytest.mark.parametrize("changes", [RELOADED, replace(IN_PLACE, noticed=50), replace(IN_PLACE, lag=0)])
async def test_without_a_new_edit_there_is_no_wait(autojump_clock, changes):
    assert (await Server((0, {"idle": False}), since=EDITED + 1).settle(changes))[0] == "loaded"
    assert trio.current_time() == 0


async def test_a_server_without_a_reloader_is_known_to_be_stale_at_once(autojump_clock):
    assert await Server().settle(replace(RELOADED, restarts=False)) == ("no reloader", 0)


async def test_a_new_process_counts_once_it_has_the_port(autojump_clock):
    server = Server(replaced_at(0.5, lacks_port=True), (2, {"lacks_port": False}))
    assert await server.settle(RELOADED) == ("loaded", 2)
    assert server.touched == []


async def test_a_slow_reloader_that_has_announced_itself_is_left_alone(autojump_clock):
    server = Server((0.2, {"stirred": EDITED + 0.2}), replaced_at(5))
    assert await server.settle(RELOADED) == ("loaded", 5)
    assert server.touched == []


async def test_an_announcement_alone_is_no_reload(autojump_clock):
    assert (await Server((0.2, {"stirred": EDITED + 0.2})).settle(RELOADED))[0] == "not reloaded"


@pytest.mark.parametrize(
    ("server", "touched", "outcome", "seconds"),
    [
        ({"watches": ["prices.py"]}, ["prices.py"], "loaded", 1.75),
        ({"watches": ["prices.py"], "since": EDITED - 1}, ["prices.py"], "loaded", 0.65),
        ({"watches": ["main.py"]}, ["prices.py", "main.py"], "loaded", 3.3),
        ({"watches": ["main.py"], "missing": ["prices.py"]}, ["main.py"], "loaded", 1.75),
        ({}, ["prices.py", "main.py"], "not reloaded", 6.1),
        ({"missing": ["prices.py", "main.py"]}, [], "not reloaded", 3),
    ],
    ids=["missed", "before the first scan", "not watched", "deleted", "no reaction", "may not be touched"],
)
async def test_a_reloader_that_does_not_react_gets_a_touch(autojump_clock, server, touched, outcome, seconds):
    server = Server(**server)
    assert await server.settle(RELOADED) == (outcome, seconds)
    assert server.touched == touched


async def test_an_edit_behind_old_bytecode_is_touched_in_the_next_second(autojump_clock):
    server = Server(replaced_at(0.2), watches=["prices.py"])
    assert await server.settle(replace(RELOADED, hidden=True)) == ("loaded", 1.25)


async def test_a_crash_on_the_new_code_is_an_answer_once_it_is_printed(autojump_clock):
    server = Server(replaced_at(0.3, state="silent"), (1, {"failed": EDITED + 1}))
    assert await server.settle(RELOADED) == ("loaded", 1.3)


async def test_a_crash_on_the_old_code_is_no_answer(autojump_clock):
    server = Server(
        (0, {"state": "silent", "failed": 60}), replaced_at(1, failed=0), (2, {"state": "running"})
    )
    assert await server.settle(RELOADED) == ("loaded", 2)


@pytest.mark.parametrize(
    ("seen", "outcome"),
    [
        ({"state": "starting"}, "starting"),
        ({"state": "silent", "idle": False}, "starting"),
        ({"state": "silent"}, "silent"),
    ],
)
async def test_only_an_idle_server_that_should_answer_is_at_fault(autojump_clock, seen, outcome):
    assert await Server(replaced_at(0, **seen)).settle(RELOADED) == (outcome, WAIT)


async def test_an_exit_ends_the_wait(autojump_clock):
    assert await Server((1, {"state": "ended"})).settle(RELOADED) == ("ended", 1)


async def test_a_watcher_gets_its_lag_after_it_was_idle_and_must_be_idle_again(autojump_clock):
    busy, idle = {"idle": False}, {"idle": True}
    assert await Server((0, busy), (1, idle), (1.3, busy), (2, idle)).settle(IN_PLACE) == ("loaded", 2)


@pytest.mark.parametrize(
    ("wait", "outcome", "seconds"), [(WAIT, "loaded", BUSY_TIMEOUT + 0.5), (2, "loading", 2)]
)
async def test_a_server_that_is_always_busy_is_not_awaited_for_ever(autojump_clock, wait, outcome, seconds):
    assert await Server((0, {"idle": False})).settle(IN_PLACE, wait) == (outcome, seconds)


async def test_an_edit_during_the_compilation_is_not_in_the_new_process(autojump_clock):
    compiled = replace(RELOADED, restarts=False, compiles=True, compiled_at=EDITED - 20)
    assert await Server(since=EDITED + 5).settle(compiled) == ("no reloader", 0)


async def test_a_compiled_server_has_not_loaded_an_edit_until_it_has_the_port(autojump_clock):
    server = Server(replaced_at(0.2, lacks_port=True))
    assert await server.settle(replace(RELOADED, compiles=True)) == ("starting", WAIT)
