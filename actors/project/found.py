"""What was found in a project."""

from typing import Literal

import msgspec

from actors.runtime.errors import Cause

SEVERAL = Cause("several-found", "{folder} has several {things}: {names}. Choose one, as in {call}", "cmd")


class FoundService(msgspec.Struct, frozen=True, kw_only=True):
    """The fields down to `inject` are those of `register`. A file has no say on a policy or autoStart."""

    name: str
    kind: Literal["command", "static"] = "command"
    dir: str
    cmd: str = ""
    entry: str = ""
    path: str = ""
    env: dict[str, str] = {}
    env_file: str = ""
    ready: str = "port"
    after: tuple[str, ...] = ()
    keep_alive: bool = False
    on_demand: bool = False
    inject: bool = True

    # The file that it came from, relative to the project.
    origin: str
    # Whether someone wrote this service down. If not, it was detected.
    declared: bool = False
    # What to run in the project's directory first. Only given where the dependencies are surely missing.
    install: str | None = None
    # Where it listens when it is started outside the nursery, if that is known.
    own_port: int | None = None


class Found(msgspec.Struct, frozen=True):
    services: tuple[FoundService, ...]
    notes: tuple[str, ...] = ()
