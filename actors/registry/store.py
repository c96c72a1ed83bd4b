"""Writing the registry's file, under a lock across processes."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from actors.registry.document import Document
from actors.registry.reader import Away, Reader, read_text
from actors.registry.snapshot import Snapshot
from actors.runtime.errors import Refusal, expected
from actors.runtime.files import replace_unchanged, try_lock
from actors.runtime.threads import give_way_to_a_start
from actors.sandbox.secrets import holds_secret

# A save takes milliseconds; a writer that keeps the lock for this long is frozen.
LOCK_PATIENCE = 5.0
LOCK_POLL = 0.002

Change = Callable[[Document], Awaitable[bytes | None]]


class Store(Reader):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = path.with_suffix(".lock")
        # Somebody has saved here before, so a new file of ours could be taken for the loss of all their rows.
        self._expected = self._lock.exists()
        self._turn = trio.Lock()
        self._saved_at = -math.inf
        # What `read` gives while that is on its way to the disk.
        self.ahead: Snapshot | None = None

    def read(self) -> Snapshot:
        return self.ahead or super().read()

    async def edit(self, change: Change, drafted: Callable[[], None] | None = None) -> None:
        """Save the text that `change` makes of the current document, unless it returns None.

        With `drafted`, the new rows count from its call on, and no longer if the save then fails.
        """
        asked_at = trio.current_time()
        async with self._turn:
            # The time in the queue counts unless the queue moves, so all who wait for a holder fail as one.
            deadline = max(asked_at, self._saved_at) + LOCK_PATIENCE
            try:
                while True:
                    with try_lock(self._lock) as held, suppress(Away):
                        if held and await self._try_edit(change, drafted):
                            self._saved_at = trio.current_time()
                            return
                    if trio.current_time() >= deadline:
                        break
                    await trio.sleep(LOCK_POLL)
            except OSError as error:
                raise Refusal(f"cannot save {self._path}: {expected(error) or error.strerror}") from None
            finally:
                self.ahead = None
        cause = "something keeps changing it" if held else f"another process has held {self._lock.name}"
        raise Refusal(f"cannot save {self._path}: {cause} for {LOCK_PATIENCE:g} s")

    async def _try_edit(self, change: Change, drafted: Callable[[], None] | None) -> bool:
        current, before = self._load(), self._text
        if (text := await change(current)) is None:
            return True
        document = Document(text)
        if drafted:
            self.ahead = document.snapshot
            drafted()
            if not self._turn.statistics().tasks_waiting:
                await give_way_to_a_start()
        secret = any(holds_secret(row.env) for row in document.snapshot.rows.values())
        saved = await trio.to_thread.run_sync(
            replace_unchanged, self._path, text, lambda it: read_text(it) == before, secret
        )
        if saved:
            self._text, self._document, self._expected, self._away_since = text, document, True, None
        return saved
