"""The steps that every request about services is made of, wherever the service runs.

A nursery takes them with its own actors, and the command line by the file and by asking nurseries. So what
is built on them, in `editing` and `stopping`, is the same for both.
"""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from actors.fleet.messages import Start
from actors.fleet.views import Service
from actors.registry.actor import Outcome, Put, PutAll
from actors.registry.projects import project_of
from actors.registry.rows import Row
from actors.registry.snapshot import Snapshot
from actors.settings import Settings


class Reach(Protocol):
    settings: Settings

    async def read(self) -> Snapshot: ...

    async def save(self, change: Put | PutAll) -> Outcome: ...

    def saving(self, put: Put) -> AbstractAsyncContextManager[Outcome]:
        """The block may run while the row goes to the disk, and ends after that. A failure cancels it."""

    async def views(self, *rows: Row) -> tuple[Service, ...]: ...

    async def start(self, wish: Start) -> Service:
        """Its key is an id."""

    async def stop(self, row: Row) -> Service: ...

    async def remove(self, row: Row) -> None: ...


def if_elsewhere(row: Row, key: str, cwd: str) -> tuple[str, ...]:
    """The note for a name that has led out of the caller's project."""
    if not cwd or key == row.id or row.belongs_to(project_of(cwd)):
        return ()
    return (f"{key} is a service of another project, {project_of(row.dir).directory}",)
