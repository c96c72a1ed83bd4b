"""The interface of a contained process tree: a command and everything that it ever starts."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import msgspec

# On macOS, a variable whose name starts with this marks the processes of a tree.
MARKER = "NURSERY_TREE_"
# These variables describe the host or the login shell, and would mislead a command.
NOT_INHERITED = ("ELECTRON_RUN_AS_NODE", "PORT", "LOCALHOST_URL", "OLDPWD", "SHLVL", "_")
# A process that survives this many SIGKILLs is stuck in the kernel, or now belongs to another user.
# This is a count, because on a stalled machine a timeout could pass before the first SIGKILL is sent.
KILL_ROUNDS = 100

READ_SIZE = 1 << 16
# A command that writes faster has to wait. Verbose builds stay far below these rates; `yes` does not.
MAX_BYTES_PER_SECOND = 8 << 20
MAX_LINES_PER_SECOND = 200_000


def pause_after_reading(output: bytes) -> float:
    """Return the seconds to wait before the next read, so that a tree's output leaves time for other work."""
    return max(len(output) / MAX_BYTES_PER_SECOND, output.count(b"\n") / MAX_LINES_PER_SECOND)


class Command(msgspec.Struct, frozen=True):
    """What to run. `grace` is the time between asking the tree to end and killing it."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    grace: float


class Listener(msgspec.Struct, frozen=True):
    """A listening TCP socket, and the processes of the tree that hold it."""

    address: str
    port: int
    holders: frozenset[int]
    # Whether a holder has children. It may then be a reloader, which holds the socket but never accepts.
    delegated: bool
    # The name of the first holder's program, if it can be read.
    program: str = ""


class Usage(msgspec.Struct, frozen=True):
    """Sums over the tree: resident bytes, and seconds of CPU."""

    memory: int
    cpu: float


class Tree(Protocol):
    pid: int
    """The process that was started. It may be gone while the tree lives on."""

    async def wait_ended(self) -> int | None:
        """Wait until no process is left, or the first process has failed.

        If a launcher starts a server and exits with 0, the tree has not ended.
        Returns the exit code. A negative code is a signal; None means that the keeper was killed.
        """

    async def listeners(self) -> list[Listener]:
        """Raises `OSError` if the scan runs out of descriptors, memory or time."""

    async def usage(self) -> Usage:
        """Raises `OSError` as `listeners` does."""


class Containment(Protocol):
    def contain(self, command: Command, output: Callable[[bytes], None]) -> AbstractAsyncContextManager[Tree]:
        """Run a command for the length of a block, passing its merged stdout and stderr to `output`.

        After the block, even a cancelled one, the tree is empty and all its output has been passed on.
        Raises `Refusal` if the command cannot be started.
        """

    async def sweep_abandoned(self) -> None:
        """Stop the processes that killed nurseries have left behind."""
