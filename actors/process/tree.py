"""The interface of a contained process tree: a command and everything that it ever starts."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import msgspec

# Where a system has no better way, a variable whose name starts with this marks the processes of a tree.
MARKER = "NURSERY_TREE_"
# These describe the host, or the shell that we asked, and would mislead a command.
NOT_INHERITED = ("ELECTRON_RUN_AS_NODE", "PORT", "LOCALHOST_URL", "OLDPWD", "SHLVL", "_")
# A process that outlasts this many SIGKILLs is stuck in the kernel, or has become another user's.
# A count and not a time, which a stalled machine could use up before the first.
KILL_ROUNDS = 100


class Command(msgspec.Struct, frozen=True):
    """What to run. `grace` is the time between asking the tree to end and killing it."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    grace: float


class Ending(msgspec.Struct, frozen=True):
    """How a tree ended by itself. A negative code is a signal; None means that its keeper was killed."""

    code: int | None


class Listener(msgspec.Struct, frozen=True):
    """A listening TCP socket, and the processes of the tree that hold it."""

    address: str
    port: int
    holders: frozenset[int]
    # Whether a holder has children, as a reloader has, which may hold a socket and never accept from it.
    delegated: bool


class Usage(msgspec.Struct, frozen=True):
    """Sums over the tree: resident bytes, and seconds of CPU."""

    memory: int
    cpu: float


class Tree(Protocol):
    pid: int
    """The process that was started. It may be gone while the tree lives on."""

    async def wait_ended(self) -> Ending:
        """Wait until no process is left, or the first one has failed.

        A launcher that leaves a server behind and exits with 0 has not ended its tree.
        """

    async def listeners(self) -> list[Listener]:
        """Raises `OSError` if it cannot look, for lack of descriptors, memory or time."""

    async def usage(self) -> Usage:
        """Raises `OSError` likewise."""


class Containment(Protocol):
    def contain(self, command: Command, output: Callable[[bytes], None]) -> AbstractAsyncContextManager[Tree]:
        """Run a command for the length of a block, passing its merged stdout and stderr to `output`.

        However the block is left, the tree is then empty and all its output has been passed on.
        Raises `Refusal` if the command cannot be started.
        """

    async def sweep_abandoned(self) -> None:
        """End what is left of the trees of nurseries that were killed."""
