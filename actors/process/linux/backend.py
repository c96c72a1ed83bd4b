"""The nursery's side on Linux: which processes belong to each tree, and how a sweep recognises them.

The nursery is a subreaper too, so the children of a killed keeper become its children.

Each tree has a *mark*: a large random value of RLIMIT_LOCKS, which Linux has not enforced since 2.4.25.
Unlike a session, a process group or a variable, the limit survives `setsid`, double forks and an emptied
environment, and a process needs privileges to raise it again.
"""

import sys

assert sys.platform == "linux"

import itertools
import math
import os
import random
import resource
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import trio

from actors.process.linux import keeper, procfs
from actors.process.linux.pidfd import Pidfd
from actors.process.linux.procfs import Stat
from actors.process.linux.sock_diag import listening_addresses
from actors.process.posix.containment import Limits, TreeView, open_keepers
from actors.process.posix.keeper_client import KeeperKind
from actors.process.posix.ledger import Entry
from actors.process.tree import Command, Containment, Listener, Usage

SUMMARY = "a subreaper keeper for each service: no process can leave its tree"

RLIMIT_LOCKS = 10
# A smaller value could be somebody's real setting, and would prove nothing.
MIN_MARK = 1 << 40
# With more new pids than this, reading all of `/proc` is no slower than reading the new ones.
MAX_NEW_PIDS = 1000
# After this many seconds the pids may have wrapped around, so all of `/proc` is read again.
MAX_AGE = 5.0


@asynccontextmanager
async def open_containment(
    ledger_dir: Path, grace: float, host_pid: int | None
) -> AsyncIterator[Containment]:
    keeper.become_subreaper()
    with ExitStack() as resources:
        host = None if host_pid is None else resources.enter_context(closing(Pidfd(host_pid))).descriptor
        kind = KeeperKind(keeper.__name__, Pidfd, host)
        async with open_keepers(ProcessTable(), kind, ledger_dir, grace) as keepers:
            yield keepers


async def wait_process_gone(pid: int) -> None:
    with suppress(ProcessLookupError), closing(Pidfd(pid)) as process:
        await trio.lowlevel.wait_readable(process.descriptor)


class ProcessTable:
    """Knows the keeper of every process in our trees.

    Reading all of `/proc` for each tree would take quadratic time. A process never moves to another tree,
    and the kernel assigns pids in rising order, so only the new pids have to be read.
    """

    def __init__(self) -> None:
        self._marks = _new_marks()
        self._boot = procfs.boot_id()
        # The main thread may add and remove keepers during a scan.
        self._keepers: set[int] = set()
        self._keeper_of: dict[int, int] = {}
        self._last_pid = 0
        self._pending_pids: list[int] = []
        self._expiry = -math.inf

    @contextmanager
    def watch(self, keeper: int) -> Iterator[TreeView]:
        since = process.started if (process := procfs.stat(keeper)) else 0
        self._keepers.add(keeper)
        try:
            yield _View(self, keeper, Entry(self._boot, next(self._marks), {}, since))
        finally:
            self._keepers.discard(keeper)

    def orphans(self, entries: Iterable[Entry]) -> "LinuxOrphans":
        return LinuxOrphans(entries)

    def members(self, keeper: int) -> list[Stat]:
        """The living processes below a keeper."""
        self._update()
        known = [procfs.stat(pid) for pid, owner in self._keeper_of.items() if owner == keeper]
        return [process for process in known if process and not process.zombie]

    def _update(self) -> None:
        """Reading can fail, so nothing is changed until everything has been read."""
        last_pid = procfs.last_pid()
        new = range(self._last_pid + 1, last_pid + 1)
        if last_pid < self._last_pid or len(new) > MAX_NEW_PIDS or time.monotonic() > self._expiry:
            seen = procfs.all_processes()
            candidates = procfs.descendants(list(self._keepers), seen)
            self._keeper_of, self._expiry = {}, time.monotonic() + MAX_AGE
        else:
            seen = candidates = [found for pid in (*self._pending_pids, *new) if (found := procfs.stat(pid))]
        for process in candidates:
            self._keeper_of.pop(process.pid, None)
            owner = process.parent if process.parent in self._keepers else self._keeper_of.get(process.parent)
            if owner is not None and not process.is_thread:
                self._keeper_of[process.pid] = owner
        # A pid is assigned shortly before its process appears, so the newest pids are read again next time.
        self._pending_pids = sorted(set(new[-8:]).difference(process.pid for process in seen))
        self._last_pid = last_pid


class _View:
    def __init__(self, table: ProcessTable, keeper: int, entry: Entry) -> None:
        self.entry = entry
        self._table = table
        self._keeper = keeper
        self._listening: list[tuple[int, str, int]] = []

    def marked(self, command: Command) -> tuple[Command, Limits]:
        mark = self.entry.mark
        return command, {} if mark is None else {RLIMIT_LOCKS: (mark, mark)}

    def entry_for_root(self, pid: int) -> Entry | None:
        root = procfs.stat(pid)
        return Entry(self.entry.boot, None, {pid: root.started}, self.entry.since) if root else None

    def listeners(self) -> list[Listener]:
        members = self._table.members(self._keeper)
        holders: dict[int, set[int]] = {}
        for process in members:
            for inode in procfs.socket_inodes(process.pid):
                holders.setdefault(inode, set()).add(process.pid)
        # The kernel can only list all listeners of the machine, so ask it only if the sockets have changed.
        if holders.keys() != {inode for inode, _, _ in self._listening}:
            self._listening = list(listening_addresses(holders))
        parents = {process.parent for process in members}
        programs = {process.pid: process.program for process in members}
        return [
            Listener(address, port, frozenset(pids), bool(parents & pids), programs[min(pids)])
            for inode, address, port in self._listening
            if (pids := holders[inode])
        ]

    def usage(self) -> Usage:
        members = self._table.members(self._keeper)
        return Usage(
            memory=sum(process.resident for process in members) * resource.getpagesize(),
            cpu=sum(process.cpu for process in members) / os.sysconf("SC_CLK_TCK"),
        )


def _new_marks() -> Iterator[int | None]:
    """Generate a mark for each tree, or None if the hard limit is too low for marks."""
    _, hard = resource.getrlimit(RLIMIT_LOCKS)
    # A limit can only be lowered, and this nursery may itself run in a marked tree.
    ceiling = 1 << 62 if hard == resource.RLIM_INFINITY else hard
    if ceiling < 2 * MIN_MARK:
        return itertools.repeat(None)
    return itertools.count(random.SystemRandom().randrange(ceiling * 3 // 4, ceiling), -1)


def mark_of(pid: int) -> int:
    """Returns 0 if the process has ended or belongs to another user."""
    try:
        return resource.prlimit(pid, RLIMIT_LOCKS)[1]
    except (ProcessLookupError, PermissionError):
        return 0


class LinuxOrphans:
    """The processes that have an entry's mark, or its pid and start time, and their descendants."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        boot = procfs.boot_id()
        current = [entry for entry in entries if entry.boot == boot]
        self._marks = {entry.mark: entry.since for entry in current if entry.mark and entry.mark >= MIN_MARK}
        self._since = min((entry.since for entry in current), default=0)
        self._known = {identity for entry in current for identity in entry.started.items()}

    def find(self) -> list[Stat]:
        """Find the orphans, and reap the dead processes that the nursery has adopted."""
        # If one of these trees started this nursery, everything that the nursery starts has the mark too.
        if not (self._marks or self._known) or mark_of(os.getpid()) in self._marks:
            return []
        candidates = procfs.possible_members(procfs.all_processes(), self._since)
        found = {process.pid: process for process in candidates if self._is_proved(process)}
        found |= {process.pid: process for process in procfs.descendants(list(found), candidates)}
        for process in found.values():
            self._known.add((process.pid, process.started))
            if process.zombie and process.parent == os.getpid():
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, os.WNOHANG)
        return [process for process in found.values() if not process.zombie]

    def send(self, process: Stat, *signals: int) -> None:
        # The pidfd refers to whichever process has the pid now. The start time shows whether that is ours.
        with suppress(ProcessLookupError, PermissionError), closing(Pidfd(process.pid)) as handle:
            now = procfs.stat(process.pid)
            if now and now.started == process.started and procfs.possible_members([now], self._since):
                for number in signals:
                    handle.signal(number)

    def _is_proved(self, process: Stat) -> bool:
        if (process.pid, process.started) in self._known:
            return True
        return process.started >= self._marks.get(mark_of(process.pid), math.inf)
