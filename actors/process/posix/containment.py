"""Containment in three lines of defence: a keeper for each tree, the nursery's sweep behind a keeper that
was killed, and the ledger for the next start."""

import sys

assert sys.platform != "win32"

import logging
import os
import resource
import signal
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Protocol, TypeVar

import trio

from actors.process.posix.forker import Forker, KeeperKind
from actors.process.posix.ledger import Entry, Ledger, abandoned_entries
from actors.process.posix.lifeline import Lifeline
from actors.process.posix.sweep import Orphans, in_thread, sweep
from actors.process.tree import Command, Containment, Ending, Listener, Tree, Usage
from actors.runtime.errors import Refusal
from actors.runtime.supervision import background, running

# A keeper that needs this much longer than the grace period is stuck, and we take over.
KEEPER_PATIENCE = 5.0
# A launch takes milliseconds, unless the keeper is frozen or the command's folder is on a dead network disk.
LAUNCH_PATIENCE = 30.0
# So does a look at a tree, and a list of all services waits for it.
LOOK_PATIENCE = 2.0
# For how long what one look has found stands for the next.
USAGE_LIFETIME = 0.01
# Commands get the limit that we were given; we raise our own, at five descriptors a service.
GIVEN_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)
# macOS calls its hard limit infinite, and refuses a soft one above this.
OPEN_MAX = 10240

Limits = dict[int, tuple[int, int]]
T = TypeVar("T")

logger = logging.getLogger(__name__)


class TreeView(Protocol):
    """One tree as the nursery sees it. `listeners` and `usage` run in a thread, never two at once."""

    proof: Entry
    """What will tell its processes from all others if its keeper is killed."""

    def marked(self, command: Command) -> tuple[Command, Limits]: ...

    def proof_of_root(self, pid: int) -> Entry | None: ...

    def listeners(self) -> list[Listener]: ...

    def usage(self) -> Usage: ...


class System(Protocol):
    def watch(self, keeper: int) -> AbstractContextManager[TreeView]:
        """Enter this before the keeper starts anything."""

    def orphans(self, entries: Iterable[Entry]) -> Orphans: ...


@asynccontextmanager
async def open_keepers(
    system: System, kind: KeeperKind, ledger_dir: Path, grace: float
) -> AsyncIterator[Containment]:
    """Sweep what dead nurseries left, then contain trees."""
    soft, hard = GIVEN_FILE_LIMIT
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(soft, OPEN_MAX) if hard == resource.RLIM_INFINITY else hard, hard)
    )
    with closing(Forker(kind)) as forker, closing(Ledger(ledger_dir)) as ledger:
        keepers = _Keepers(system, forker, ledger, grace)
        await keepers.sweep_abandoned()
        yield keepers


class _Keepers:
    def __init__(self, system: System, forker: Forker, ledger: Ledger, grace: float) -> None:
        self._system = system
        self._forker = forker
        self._ledger = ledger
        self._grace = grace
        self._one_sweep = trio.Lock()
        self._one_look = trio.CapacityLimiter(1)

    async def sweep_abandoned(self) -> None:
        async with self._one_sweep:
            # A sweep that cannot look leaves the entries for the next.
            with suppress(OSError), abandoned_entries(self._ledger.directory) as entries:
                if entries:
                    await sweep(self._system.orphans(entries), self._grace)

    @asynccontextmanager
    async def contain(self, command: Command, output: Callable[[bytes], None]) -> AsyncIterator[Tree]:
        with (
            closing(await self._forker.take_keeper()) as lifeline,
            self._system.watch(lifeline.keeper) as view,
        ):
            entries = [view.proof]
            self._ledger.record(lifeline.keeper, view.proof)
            try:
                # Output is read until the very end: a full pipe would hold up a clean exit.
                async with running(lifeline.pump, output), background() as meanwhile:
                    meanwhile.start_soon(self._forker.fork_ahead)
                    try:
                        pid = await _launch(lifeline, *view.marked(command))
                        with suppress(OSError):  # The mark is proof enough.
                            if root := view.proof_of_root(pid):
                                entries.append(root)
                                self._ledger.record(lifeline.keeper, root)
                        yield _KeptTree(pid, lifeline, view, self._one_look)
                    finally:
                        with trio.CancelScope(shield=True):
                            await self._stop_tree(lifeline, entries, command.grace)
            finally:
                lifeline.drain(output)

    async def _stop_tree(self, lifeline: Lifeline, entries: list[Entry], grace: float) -> None:
        """The one way a tree ends, for stop, remove, crash and shutdown. Every step has a deadline."""
        with trio.move_on_after(grace + KEEPER_PATIENCE) as patience:
            await lifeline.let_go()
        if patience.cancelled_caught:
            lifeline.signal(signal.SIGKILL)
            with trio.move_on_after(KEEPER_PATIENCE):
                await lifeline.wait_exited()
            grace = 0
        try:
            if lifeline.said_done or await sweep(self._system.orphans(entries), grace):
                self._ledger.strike(lifeline.keeper)
        except OSError as error:
            logger.warning("the tree of a killed keeper is left to the next nursery: %s", error)


async def _launch(lifeline: Lifeline, command: Command, limits: Limits) -> int:
    report = None
    with trio.move_on_after(LAUNCH_PATIENCE):
        await lifeline.order(command, limits | {resource.RLIMIT_NOFILE: GIVEN_FILE_LIMIT})
        report = await lifeline.next_report()
    match report:
        case None:
            cause = f"nothing happened in {LAUNCH_PATIENCE:g} s; see whether {command.cwd} can be read"
        case ["started", pid]:
            return int(pid)
        case ["failed", number]:
            cause = f"{os.strerror(int(number))} ({command.argv[0]} in {command.cwd})"
        case _:
            cause = "its keeper was killed"
    raise Refusal(f"the process could not be started: {cause}")


class _KeptTree:
    def __init__(self, pid: int, lifeline: Lifeline, view: TreeView, one_look: trio.CapacityLimiter) -> None:
        self._one_look = one_look
        self.pid = pid
        self._lifeline = lifeline
        self._view = view
        self._usage: Usage | None = None
        self._fresh_until = 0.0

    async def wait_ended(self) -> Ending:
        match await self._lifeline.next_report():
            case ["ended", code]:
                return Ending(int(code))
            case _:
                return Ending(None)

    async def listeners(self) -> list[Listener]:
        """The usage of a tree that listens is mostly asked for next, and costs less than a thread's turn."""

        def scan() -> tuple[list[Listener], Usage | None]:
            found = self._view.listeners()
            return found, self._view.usage() if found else None

        listeners, self._usage = await self._look(scan)
        self._fresh_until = trio.current_time() + USAGE_LIFETIME
        return listeners

    async def usage(self) -> Usage:
        usage, self._usage = self._usage, None
        return (
            usage if usage and trio.current_time() < self._fresh_until else await self._look(self._view.usage)
        )

    async def _look(self, scan: Callable[[], T]) -> T:
        """An abandoned scan keeps its turn until it ends, so that no two ever run at once."""
        with trio.move_on_after(LOOK_PATIENCE):
            return await in_thread(scan, limiter=self._one_look, abandon_on_cancel=True)
        raise TimeoutError("the process table does not answer")
