"""A step of the plan, and whether it is needed.

The files cannot show everything: a half-finished install looks like a finished one, and only a database knows
its migrations. So the nursery keeps a record of each step that it has run. A step without a record is judged
by the files alone, which is how a project that was set up by hand stays untouched.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from actors.model.problem import Problem, problem
from actors.model.spec import Row
from actors.project.found import FoundService
from actors.project.stacks.stack import Step
from actors.project.walk import list_folder, read_start, walk
from actors.registry.projects import plain_project_name
from actors.runtime.errors import Refusal, reason_of
from actors.runtime.files import is_locked, write_whole
from actors.settings import Settings

# What the row of a step names as the file in which it was found.
STEP_ORIGIN = "setup"
# The largest lock files in use are a quarter of this.
MAX_INPUT_BYTES = 32 << 20
# The entries that are read of a folder among the inputs.
MAX_ENTRIES = 20_000
# A manager writes its receipt and its lock file in either order, within this many seconds.
RECEIPT_SLACK = 5.0

_SQLITE_ENDINGS = (".sqlite3", ".sqlite", ".db")

Kind = Literal["install", "dotenv", "database", "generate", "migrate", "declared"]


class Record(msgspec.Struct, frozen=True):
    # `held` means that the guard refused the database.
    outcome: Literal["begun", "done", "held"]
    fingerprint: str = ""
    # The databases that a migration left behind, as `identities` gives them.
    databases: tuple[str, ...] = ()
    # The ports at which the project expected a server when this step made a database.
    ports: tuple[int, ...] = ()


class PlannedStep(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    # The command as a person would type it in the project's top folder.
    cmd: str
    # Why the step is needed, or None if it is not.
    reason: Problem | None
    # The services that depend on it.
    services: frozenset[str]
    # What runs: a task, or the service of a database. Without a task, `obstacle` says why.
    task: FoundService | None = None
    obstacle: Problem | None = None
    # Whether `dev` without `setup` keeps silent about it, unless another step is needed too.
    quiet: bool = False
    fingerprint: str = ""
    # Where a migration's data may lie: folders with SQLite files, and the data folders of servers.
    data_folders: tuple[str, ...] = ()
    # For the record of a database.
    ports: tuple[int, ...] = ()
    # The variables that move its cache into the project.
    local_cache: dict[str, str] = {}
    notes: tuple[Problem, ...] = ()


class Records:
    """The records of one project, by step. Only the holder of `lock_file` saves them."""

    def __init__(self, settings: Settings, root: str) -> None:
        self._file = settings.state / "setup" / f"{plain_project_name(root)}.json"
        self.lock_file: Path = self._file.with_suffix(".lock")

    def read(self) -> dict[str, Record]:
        # Without its record, a step is at worst run once more.
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._file.read_bytes(), type=dict[str, Record])
        return {}

    def save(self, name: str, record: Record) -> None:
        try:
            write_whole(self._file, msgspec.json.encode(self.read() | {name: record}))
        except OSError as error:
            raise Refusal("cannot-save", file=self._file, reason=reason_of(error)) from None

    def is_locked(self) -> bool:
        """Whether a setup of the project is at work."""
        return is_locked(self.lock_file)


def is_step(row: Row) -> bool:
    return row.found is not None and row.found.file == STEP_ORIGIN


def why_needed(step: Step, record: Record | None, now: str) -> tuple[Problem | None, bool]:
    """The reason for a step whose fingerprint is `now`, and whether that step is quiet."""
    if record and record.outcome == "begun":
        return problem("step/unfinished"), False
    if record and record.outcome == "held":
        return problem("step/unknown"), True
    if step.state == "missing":
        return problem("step/missing"), False
    if record and record.fingerprint == now:
        return None, True
    if step.receipt:
        is_stale = any(_time(step, file) > _time(step, step.receipt) + RECEIPT_SLACK for file in step.inputs)
        return problem("step/changed") if is_stale else None, False
    if record:
        return problem("step/changed"), False
    return None if step.state == "present" else problem("step/unknown"), step.state != "doubtful"


def _time(step: Step, file: str) -> float:
    with suppress(OSError):
        return os.stat(os.path.join(step.folder.path, file)).st_mtime
    return 0.0


def fingerprint(step: Step, *more: str) -> str:
    """A digest of the step's inputs: the content of each file, and the names and sizes in each folder."""
    digest = hashlib.sha256(repr(more).encode())
    for name in step.inputs:
        path = os.path.join(step.folder.path, name)
        with suppress(OSError, ValueError):
            content = ascii(sorted(_sizes(path))).encode() if os.path.isdir(path) else None
            digest.update(hashlib.sha256(content or read_start(path, MAX_INPUT_BYTES)).digest())
    return digest.hexdigest()


def _sizes(folder: str) -> Iterator[tuple[str, int]]:
    for prefix, listing in walk(folder, MAX_ENTRIES):
        yield from ((prefix + file.name, file.stat(follow_symlinks=False).st_size) for file in listing.files)


def identities(folders: Iterable[str]) -> tuple[str, ...]:
    """A text for each database in the folders. A database that is deleted and made anew gets another text."""
    found = []
    for file in (file for folder in folders for file in list_folder(folder, MAX_ENTRIES).files):
        with suppress(OSError):
            if file.name == "PG_VERSION":
                found.append(f"{file.path}:{file.stat().st_mtime_ns}")
            elif file.name.endswith(_SQLITE_ENDINGS) and file.stat().st_size:
                found.append(f"{file.path}:{file.inode()}")
    return tuple(sorted({text.encode(errors="replace").decode() for text in found}))
