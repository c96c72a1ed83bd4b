"""Follows one service during a check: its state, its log and its processes, whichever nursery runs it.

The state and the log come from the fleet, after an event. The processes are sampled from the system, because
no event says that they have become idle. All times are in epoch seconds, as file times are.
"""

import math
import re
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from actors.check.processes import STARTUP_TIME, TICK, Activity, Server, Tree, activity_of, scan
from actors.fleet.messages import GetService, Logs
from actors.fleet.subscription import Subscription
from actors.fleet.views import Service
from actors.runtime.threads import in_thread
from actors.service.logs.buffer import MAX_ASKED
from actors.service.logs.traces import FROM_BROWSER

SAMPLE_INTERVAL = 0.04
# Only Linux shows which threads want to run. Elsewhere it takes longer to tell a busy tree from an idle one.
MIN_INTERVAL = SAMPLE_INTERVAL / 8 if sys.platform == "linux" else SAMPLE_INTERVAL
# A tree that has used a larger part of the time between two samples is busy.
BUSY_SHARE = 0.3
# No event says that a reloader's worker has started or stopped answering, so an older state is read again.
MAX_STATE_AGE = 0.25

# What a watcher prints when it compiles again within its process. No new process can confirm these lines.
_COMPILE_LINE = re.compile(
    r"\[vite\] (?:\(\w+\) )?(?:hmr update|page reload|server restarted)|File change detected\."
    r"|\bFound 0 errors\.|\b[Cc]ompiled successfully(?:!|\.?$| in \d)"
    r"|\[watch\] build started|^Rebuilding\.\.\.$"
)
# A reloader announces a new process with such a word, but so may any app that retries something.
_RESTART_WORD = re.compile(
    r"(?i)\b(?:reloading|restarting(?! on file)|rebuilding|recompiling|change detected|detected changes?)\b"
)

AskFleet = Callable[[GetService | Logs], Awaitable[Service]]

# By service. A scan is slow, so the next check keeps this tree if it still has the same processes.
_last_trees: dict[str, Tree] = {}


class Monitor:
    def __init__(self, service: Service, ask: AskFleet) -> None:
        """`service` must come with its log."""
        self.service = service
        self.lines: list[tuple[float, str]] = []
        last = _last_trees.get(service.id, Tree())
        self.tree = last if service.pid in last.pids else Tree()
        # Whether the service has neither used the CPU nor printed between the last two samples.
        self.idle = False
        self.has_event = False
        self._ask = ask
        self._activity = Activity()
        self._update(service)

    async def sample(self) -> None:
        """The first sample is taken at once. Each later one is taken after a pause, and scans the tree."""
        if self._activity.time:
            await self._sample(SAMPLE_INTERVAL, rescan=True)
        else:
            await self._sample(0)

    async def wait_idle(self, timeout: float, not_before: float = 0.0) -> None:
        """The longer the service has been busy, the longer it must be idle."""
        deadline, pause = time.time() + timeout, MIN_INTERVAL
        await self._sample(0)
        while not self.idle and time.time() < deadline:
            await self._sample(max(pause, not_before - time.time()))
            pause = min(2 * pause, SAMPLE_INTERVAL)
        if not self.idle:
            await self._read()

    async def _sample(self, pause: float, *, rescan: bool = False) -> None:
        tree, before, cursor = self.tree, self._activity, self.service.cursor
        await trio.sleep(pause)
        now = Activity(time.time())
        if self.service.pid and self.service.kind == "spawned":
            with suppress(OSError):
                self.tree, now = await in_thread(self._look, self.service.pid, rescan)
        changed = (self.tree.pids, self.server.listens) != (tree.pids, tree.servers[0].listens)
        worked = abs(now.cpu - before.cpu) > BUSY_SHARE * min(now.time - before.time, SAMPLE_INTERVAL)
        quiet = bool(pause) and not (worked or now.runnable or before.runnable)
        # If the processes are quiet, the event for their last lines may not have arrived yet.
        if quiet or self.has_event or changed or time.time() - self._read_at > MAX_STATE_AGE:
            await self._read()
        self.idle, self._activity = quiet and self.service.cursor == cursor, now

    def _look(self, pid: int, rescan: bool) -> tuple[Tree, Activity]:
        port = urlsplit(self.service.url).port
        is_known = not rescan and pid in self.tree.pids and (self.server.listens or not port)
        if is_known and not (activity := activity_of(self.tree)).has_changed:
            return self.tree, activity
        tree = scan(pid, port)
        has_started = time.time() - tree.servers[0].newest_since > STARTUP_TIME
        _last_trees[self.service.id] = tree if has_started else Tree()
        return tree, activity_of(tree)

    @property
    def server(self) -> Server:
        return self.tree.servers[0]

    @property
    def started(self) -> float:
        return (self.service.started_at or 0) / 1000

    @property
    def last_reload(self) -> float:
        """When the service last began to reload. A word counts only if the server was replaced or is down."""
        replaced = math.inf if self.service.answering is False else self.server.since + 2 * TICK
        return max(self._last_line(_COMPILE_LINE), self._last_line(_RESTART_WORD, before=replaced))

    @property
    def last_announcement(self) -> float:
        """When the service last printed something that may announce a new process."""
        return self._last_line(_RESTART_WORD)

    def _last_line(self, pattern: re.Pattern[str], before: float = math.inf) -> float:
        for logged_at, text in reversed(self.lines):
            if logged_at < before and pattern.search(text) and not text.startswith(FROM_BROWSER):
                return logged_at
        return 0.0

    def lines_since(self, moment: float) -> list[tuple[float, str]]:
        return [line for line in self.lines if line[0] >= moment]

    async def _read(self) -> None:
        self.has_event = False
        self._update(await self._ask(Logs(self.service.id, since=self.service.cursor or 0, lines=MAX_ASKED)))

    def _update(self, service: Service) -> None:
        if service.started_at != self.service.started_at:
            self.lines = self.lines_since((service.started_at or 0) / 1000)
        new = [(ms / 1000, text) for ms, text in zip(service.log_times or (), service.log or (), strict=True)]
        self.lines = (self.lines + (new[:-1] if service.log_unfinished else new))[-MAX_ASKED:]
        self.service, self._read_at = service, time.time()


async def forward_events(events: Subscription, monitors: Sequence[Monitor]) -> None:
    events.logs_of = tuple(monitor.service.id for monitor in monitors)
    while True:
        batch = await events.wait()
        changed = {event.service_id for event in batch.events}
        for monitor in monitors:
            monitor.has_event |= batch.lost or monitor.service.id in changed
