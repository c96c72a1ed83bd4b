"""The registry actor: the only reader and writer of `services.json` in this process.

A writer sends only the fields that it changes. They are applied to the rows as they are under the file's
lock, so no call overwrites another call's edit.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import trio
from msgspec.structs import replace

from actors.model.problem import problem
from actors.model.spec import Origin, Patch, Row
from actors.registry.document import Document
from actors.registry.ports import Lease, PortMessage, Release
from actors.registry.projects import Project, is_folder_gone, is_project_gone, worktree_of
from actors.registry.rows import check_runnable, check_well_formed, identity, new_row, normalized, patched
from actors.registry.snapshot import Snapshot
from actors.registry.store import FileAway, Store
from actors.registry.subdomains import Subdomains
from actors.runtime.clock import epoch_ms
from actors.runtime.errors import Refusal, reason_of
from actors.runtime.files import try_lock
from actors.runtime.mailbox import Mailbox, Request
from actors.runtime.supervision import background, supervise

# A save takes milliseconds, so a process that holds the lock for this long is suspended.
LOCK_TIMEOUT = 5.0
LOCK_POLL_INTERVAL = 0.002
AWAY_POLL_INTERVAL = 0.05


class Conflict(Refusal):
    """The rows from which a `PutAll` was planned have changed."""


class Outcome(msgspec.Struct, frozen=True):
    """The registry after a request. Of two outcomes, the newer has the greater `at`."""

    snapshot: Snapshot
    at: int
    # The row that the request was about, as it is now and as it was before.
    row: Row | None = None
    before: Row | None = None


class Read(Request[Outcome], frozen=True):
    pass


class Put(Request[Outcome], frozen=True):
    """Edit the row with this id, or else the row with the same kind, directory and command, or add a row.

    A row that has no port gets one, even from an empty patch.
    """

    patch: Patch
    id: str = ""
    # From `dev`. Without an id, the row is recognised by its origin. The patch is stored exactly as it is.
    found: Origin | None = None
    # The caller's directory. Outside Git it may be the project after which a new row's URL is named.
    cwd: str = ""
    # Whether the patch declares the whole service, although the row is given by its id.
    declares: bool = False


class Delete(Request[Outcome], frozen=True):
    """It is no error if there is no such row."""

    id: str


class PutAll(Request[Outcome], frozen=True):
    """Apply all changes in order, or none. Raises `Conflict` unless the project's rows are `expected`."""

    changes: tuple[Put | Delete, ...]
    project: Project
    expected: tuple[Row, ...]


Write = Put | PutAll | Delete
RegistryMessage = Read | Write
# A row as it is to be, and as it is now.
Planned = tuple[Row | None, Row | None]


async def registry(inbox: Mailbox[RegistryMessage], store: Store, ports: Mailbox[PortMessage]) -> None:
    """Run the actor. The store outlives a crash, because it has the last good rows of a broken file."""

    async def run() -> None:
        async with background() as tasks:
            await inbox.answer_concurrently(_Registry(store, ports, tasks).handle)

    await supervise(inbox, run)


class _Registry:
    def __init__(self, store: Store, ports: Mailbox[PortMessage], tasks: trio.Nursery) -> None:
        self._store = store
        self._ports = ports
        self._tasks = tasks
        self._is_watching = False
        self._last_seen = Snapshot()
        self._write_queue = trio.Lock()
        self._saved_at = -math.inf

    async def handle(self, message: RegistryMessage) -> Outcome:
        """A request that changes nothing takes no lock, so it never waits for a writer."""
        snapshot = self._store.read()
        if self._store.away and not self._is_watching:
            self._is_watching = True
            self._tasks.start_soon(self._watch_absence)
        row = before = None
        if not isinstance(message, Read):
            for change in _changes(message, snapshot):
                row, before = _plan(change, snapshot)
                is_stored = row == before and (row is None or (row.port and row.id not in snapshot.warnings))
                if not is_stored or snapshot.problem or self._store.away:
                    row, before = await self._save(message)
                    snapshot = self._store.read()
                    break
        outcome = Outcome(snapshot, time.monotonic_ns(), row, before)
        await self._release_vacated_ports(snapshot)
        return outcome

    async def _save(self, request: Write) -> Planned:
        store, asked_at = self._store, trio.current_time()
        async with self._write_queue:
            # Time from the request or the last save, so all who wait for one stuck holder fail together.
            deadline = max(asked_at, self._saved_at) + LOCK_TIMEOUT
            try:
                while True:
                    with try_lock(store.lock_file) as is_ours, suppress(FileAway):
                        if is_ours and (planned := await self._try_save(request)):
                            self._saved_at = trio.current_time()
                            return planned
                    if trio.current_time() >= deadline:
                        break
                    await trio.sleep(LOCK_POLL_INTERVAL)
            except OSError as error:
                raise Refusal("cannot-save", file=store.path, reason=reason_of(error)) from None
        if is_ours:
            reason = problem("file-keeps-changing", seconds=LOCK_TIMEOUT)
        else:
            reason = problem("lock-held", file=store.lock_file.name, seconds=LOCK_TIMEOUT)
        raise Refusal("cannot-save", file=store.path, reason=reason)

    async def _try_save(self, request: Write) -> Planned | None:
        """Returns None if an editor, which takes no lock, has saved the file in the meantime."""
        document = original = self._store.load()
        await self._release_vacated_ports(document.snapshot)
        row = before = None
        for change in _changes(request, document.snapshot):
            row, before = _plan(change, document.snapshot)
            if row and isinstance(change, Put):
                document, row = await self._put(document, row, change)
            elif before:
                document = Document(document.without_row(before.id))
        if document is not original:
            if not await trio.to_thread.run_sync(self._store.write, document, original):
                return None
            self._store.remember(document)
        return row, before

    async def _put(self, document: Document, row: Row, put: Put) -> tuple[Document, Row]:
        """Store a row. Ports and subdomains are assigned under the lock, so two nurseries never clash."""
        rows = document.snapshot.rows.values()
        if not row.port:
            port = await self._lease(document.snapshot)
            if donor := next((other for other in document.snapshot.valid_rows() if other.port == port), None):
                document = Document(document.with_row(replace(donor, port=0)))
            row = replace(row, port=port, found=row.found and replace(row.found, port=port))
        if not row.subdomain:
            label = Subdomains(other.subdomain for other in rows).assign(row, put.cwd)
            row = replace(row, subdomain=label, found=row.found and replace(row.found, subdomain=label))
        # The row that was read may be equal although the file lacks the subdomain or has a relative `dir`.
        rewritten = ("subdomain", "dir") if put.patch.dir else ("subdomain",)
        return Document(document.with_row(row, *rewritten)), row

    async def _lease(self, snapshot: Snapshot) -> int:
        held = _held_ports(snapshot) | {row.usual_port for row in snapshot.rows.values()}
        try:
            return await self._ports.ask(Lease(held))
        except Refusal:
            # Only now take the ports of rows whose folder is gone, because an unmounted disk looks the same.
            spare = {row.port for row in snapshot.valid_rows() if is_folder_gone(row)}
            return await self._ports.ask(Lease(held - spare))

    async def _watch_absence(self) -> None:
        """Keep checking a missing file, or two saves seconds apart could look like one long absence."""
        while self._store.away:
            await trio.sleep(AWAY_POLL_INTERVAL)
            self._store.read()
        self._is_watching = False

    async def _release_vacated_ports(self, snapshot: Snapshot) -> None:
        before, self._last_seen = self._last_seen, snapshot
        if before.rows is not snapshot.rows and (vacated := _held_ports(before) - _held_ports(snapshot)):
            await self._ports.tell(Release(tuple(sorted(vacated))))


def _held_ports(snapshot: Snapshot) -> frozenset[int]:
    return frozenset(row.port for row in snapshot.rows.values() if row.port)


def _changes(request: Write, snapshot: Snapshot) -> Sequence[Put | Delete]:
    if not isinstance(request, PutAll):
        return (request,)
    if tuple(snapshot.rows_of(request.project)) != request.expected:
        raise Conflict("rows-keep-changing")
    return request.changes


def _plan(change: Put | Delete, snapshot: Snapshot) -> Planned:
    if isinstance(change, Delete):
        return None, snapshot.rows.get(change.id)
    found, valid = change.found, snapshot.valid_rows()
    patch = change.patch if found else normalized(change.patch)
    matching = (
        row for row in valid if (found.is_same(row.found) if found else identity(row) == identity(patch))
    )
    before = snapshot.find_valid(change.id) if change.id else next(matching, None)
    row = patched(before, patch, declares=change.declares or not change.id) if before else new_row(patch)
    check_well_formed(row)
    worktree = row.worktree if is_project_gone(row) and not patch.dir else worktree_of(row.dir)
    row = replace(row, found=found or row.found, worktree=worktree)
    if before is None or patch.dir or patch.kind:
        check_runnable(row)
    if before and not found and identity(row) != identity(before):
        check_no_twin(row, valid)
    if before and not row.same_service(before):
        row = replace(row, edited_at=max(epoch_ms(), before.edited_at + 1))
    if before is None or (row.after, row.name, row.dir) != (before.after, before.name, before.dir):
        snapshot.with_row(row).needs(row)
    return row, before


def check_no_twin(row: Row, rows: Sequence[Row]) -> None:
    for other in rows:
        if other.id != row.id and identity(other) == identity(row):
            raise Refusal("exists", name=other.name, id=other.id)
