"""When a command counts as ready: the row's `ready`."""

from contextlib import suppress

import trio

from actors.process.tree import Tree
from actors.runtime.errors import Cause
from actors.service.logs.cleaning import LineCleaner
from actors.service.readiness import Readiness
from actors.service.vitals import Address

# For `start`: long enough for a mistyped command to fail the call that starts it.
SURVIVAL = 0.3
# Requests show in the service's log, so they become rarer.
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
# A dev server may compile the page first.
REQUEST_PATIENCE = 60.0

AWAITS_LINE = Cause("awaits-line", "waiting for a line with {text}")
AWAITS_ANSWER = Cause("awaits-answer", "waiting for {path} to answer below 400")
AWAITS_EXIT = Cause("awaits-exit", "waiting for it to exit")


class Condition:
    """For one run. It exists before the tree does, so that it hears all of the output."""

    def __init__(self, ready: str) -> None:
        self._kind, _, self._argument = (ready or "port").partition(":")
        self._cleaner = LineCleaner()
        self._printed = trio.Event()
        self._last_answer = ""

    @property
    def needs_listener(self) -> bool:
        return self._kind in ("port", "http")

    @property
    def awaited(self) -> tuple[str, ...]:
        """What to say of a command that is not ready yet."""
        notes = {
            "log": AWAITS_LINE(text=repr(self._argument.strip())),
            "http": AWAITS_ANSWER(path=self._argument) + self._last_answer,
            "exit": AWAITS_EXIT(),
        }
        return (notes[self._kind],) if self._kind in notes else ()

    def hear(self, output: bytes) -> None:
        if self._kind == "log" and not self._printed.is_set():
            lines = self._cleaner.feed(output) + self._cleaner.unfinished
            if self._argument.strip().casefold() in "\n".join(lines).casefold():
                self._printed.set()

    async def wait_met(self, tree: Tree, readiness: Readiness) -> None:
        match self._kind:
            case "port":
                await readiness.wait_answering(tree)
            case "start":
                await trio.sleep(SURVIVAL)
            case "log":
                await self._printed.wait()
            case "http":
                pause = FIRST_PAUSE
                while not await self._answers_well(await readiness.wait_answering(tree)):
                    await trio.sleep(pause := min(1.5 * pause, LONGEST_PAUSE))
            case _:  # A task is ready when it has ended.
                await trio.sleep_forever()

    async def _answers_well(self, address: Address) -> bool:
        from actors.service.fetching import NoResponse, get  # Few services need a parser of HTTP.

        status = None
        with trio.move_on_after(REQUEST_PATIENCE), suppress(NoResponse):
            status = (await get(address.origin, self._argument)).status
        self._last_answer = f"; it answers {status}" if status else ""
        return status is not None and status < 400
