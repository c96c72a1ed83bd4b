"""Reading the registry's file, afresh for every request."""

import time
from pathlib import Path

import msgspec

from actors.registry.document import MAX_BYTES, Document
from actors.registry.snapshot import Snapshot
from actors.runtime.errors import Cause, Refusal, Shortage, expected
from actors.runtime.files import open_for_reading

# While an editor saves, the file is missing or empty. Only one that stays so for this long is meant to be.
AWAY_PATIENCE = 3.0

UNUSABLE = Cause("registry-unusable", "cannot use {file}: {detail}. It is left as it is until you mend it")


class Away(Refusal):
    """The file is missing or empty, and may be back in a moment."""


class Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text: bytes | None = None
        self._document = Document(None)
        self._expected = False
        self._away_since: float | None = None

    @property
    def away(self) -> bool:
        """Whether to look again soon, because the file's absence is not believed yet."""
        return self._expected and self._away_since is not None

    def read(self) -> Snapshot:
        """The rows of the file. While it is unusable: the last good ones, and the problem."""
        try:
            return self._load().snapshot
        except Away:
            return self._document.snapshot
        except Refusal as problem:
            return msgspec.structs.replace(self._document.snapshot, problem=str(problem))

    def _load(self) -> Document:
        # Comparing content costs microseconds, and unlike size and mtime it cannot miss an edit.
        try:
            text = read_text(self._path)
            self._away_since = None if text else self._away_since or time.monotonic()
            waiting = self._away_since is not None and time.monotonic() < self._away_since + AWAY_PATIENCE
            self._expected = bool(text) or (self._expected and waiting)
            if not self.away and text != self._text:
                self._text, self._document = text, Document(text)
        except (OSError, Refusal) as error:
            if isinstance(shortage := expected(error), Shortage):
                raise Shortage(f"cannot read {self._path} now: {shortage}") from None
            cause = error.strerror if isinstance(error, OSError) else error
            raise Refusal(UNUSABLE(file=self._path, detail=cause)) from None
        if self.away:
            raise Away("it keeps being moved away")
        return self._document


def read_text(path: Path) -> bytes | None:
    try:
        with open(path, "rb", opener=lambda name, _: open_for_reading(name)) as file:
            return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
