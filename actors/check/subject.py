"""One service while it is being checked: its state, its lines and its processes, as of the last look."""

import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from actors.check.processes import Processes, look_at
from actors.fleet.messages import Logs
from actors.fleet.views import Service
from actors.runtime.threads import in_thread
from actors.service.logs.buffer import MAX_ASKED
from actors.service.logs.traces import FROM_BROWSER

# Between looks. CPU time is counted in steps of 10 ms, so a shorter span could not tell work from rest.
PACE = 0.04

# What reloaders and watchers print when they begin again, or have got through.
_FRESH_START = re.compile(
    r"(?i)\b(?:reloading|restarting|rebuilding|recompiling|change detected|detected changes?"
    r"|hmr update|page reload|compiled successfully|found 0 errors)\b"
)


class Subject:
    """Times are in epoch seconds, as those of files are."""

    def __init__(self, service: Service, read: Callable[[Logs], Awaitable[Service]]) -> None:
        self.service = service
        self.lines: list[tuple[float, str]] = []
        self.processes = Processes()
        # Whether it has neither worked nor printed between the last two looks.
        self.idle = False
        self._read = read
        self._looked = False
        self._take(service)

    async def look(self) -> None:
        """The first is at once, and each further one after a pause."""
        before, cursor = self.processes, self.service.cursor or 0
        if self._looked:
            await trio.sleep(PACE)
            self._take(await self._read(Logs(self.service.id, since=cursor, lines=MAX_ASKED)))
        service = self.service
        if service.pid and service.kind == "spawned":
            with suppress(OSError):
                self.processes = await in_thread(look_at, service.pid, urlsplit(service.url).port)
        now = self.processes
        resting = not (now.runnable or before.runnable) and abs(now.cpu - before.cpu) < 0.015
        self.idle, self._looked = self._looked and resting and service.cursor == cursor, True

    async def wait_idle(self, patience: float) -> None:
        until = time.time() + patience
        await self.look()
        while not self.idle and time.time() < until:
            await self.look()

    @property
    def started(self) -> float:
        return (self.service.started_at or 0) / 1000

    @property
    def fresh_start(self) -> float:
        """When it last said that it begins again."""
        return next(
            (
                at
                for at, text in reversed(self.lines)
                if _FRESH_START.search(text) and not text.startswith(FROM_BROWSER)
            ),
            0.0,
        )

    def lines_since(self, moment: float) -> list[tuple[float, str]]:
        return [it for it in self.lines if it[0] >= moment]

    def _take(self, service: Service) -> None:
        if service.started_at != self.service.started_at:
            self.lines = self.lines_since((service.started_at or 0) / 1000)
        new = [(at / 1000, text) for at, text in zip(service.log_times or (), service.log or (), strict=True)]
        self.lines = (self.lines + new[: len(new) - service.log_unfinished])[-MAX_ASKED:]
        self.service = service
