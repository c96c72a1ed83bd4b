"""The steps from which every request about services is built, wherever the service runs.

A nursery takes these steps with its own actors. The command line takes them by editing the registry's file
and asking nurseries. So `editing`, `stopping` and `dev` follow the same rules for both.
"""

from typing import Protocol

from actors.fleet.messages import Logs, Start
from actors.fleet.views import Service
from actors.model.problem import Problem, problem
from actors.model.spec import Row
from actors.registry.actor import Outcome, Put, PutAll
from actors.registry.projects import project_of
from actors.registry.snapshot import Snapshot
from actors.settings import Settings


class ServiceBackend(Protocol):
    settings: Settings

    async def read(self) -> Snapshot: ...

    async def save(self, change: Put | PutAll) -> Outcome: ...

    async def views(self, *rows: Row) -> tuple[Service, ...]: ...

    async def start(self, request: Start) -> Service:
        """The request's key must be an id."""

    async def logs(self, request: Logs) -> Service: ...

    async def stop(self, row: Row) -> Service: ...

    async def remove(self, row: Row) -> None: ...


def note_if_foreign(row: Row, key: str, cwd: str) -> tuple[Problem, ...]:
    """Return a note if a name has led to a service outside the caller's project."""
    if not cwd or key == row.id or project_of(cwd).owns(row):
        return ()
    return (problem("other-project", name=key, project=project_of(row.dir).directory),)
