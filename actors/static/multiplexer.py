"""Running many sockets' machines without keeping the rest of the nursery waiting.

However many endpoints are busy, a site does a bounded piece of work, and then every other task has a turn.
"""

import socket
from collections.abc import Awaitable, Callable
from typing import Final, Literal, NamedTuple, Protocol

import trio

READ: Final = "read"
WRITE: Final = "write"
CLOSE: Final = "close"


class Pause(NamedTuple):
    """Await something else, and then the socket."""

    wait: Callable[[], Awaitable[None]]
    then: Literal["read", "write"]


# For the socket to be readable, or writable, or closed.
Need = Literal["read", "write", "close"] | Pause


class Endpoint(Protocol):
    """A non-blocking socket and the machine that works it."""

    socket: socket.socket
    deadline: float

    def advance(self, now: float) -> Need:
        """Do a small, bounded piece of work. May be called when there is none.

        Endpoints get the same `now` only if all of them were ready by then.
        """

    def close(self, now: float) -> None: ...


class Multiplexer(Protocol):
    def add(self, endpoint: Endpoint, now: float) -> None:
        """Take an endpoint over, until it needs closing or its deadline passes."""

    async def run(self, first: Endpoint) -> None:
        """Work until cancelled, then close every endpoint."""


class TaskMultiplexer:
    """A task for each endpoint: the way that works on every system."""

    def __init__(self) -> None:
        # Taking it is a checkpoint, so one endpoint works in each round of the scheduler.
        self._turn = trio.Lock()

    def add(self, endpoint: Endpoint, now: float) -> None:
        self._tasks.start_soon(self._drive, endpoint)

    async def run(self, first: Endpoint) -> None:
        async with trio.open_nursery() as self._tasks:
            await self._drive(first)

    async def _drive(self, endpoint: Endpoint) -> None:
        need: Need = READ
        try:
            while need != CLOSE:
                if isinstance(need, Pause):
                    await need.wait()
                    need = need.then
                wait = trio.lowlevel.wait_readable if need == READ else trio.lowlevel.wait_writable
                with trio.move_on_at(endpoint.deadline) as patience:
                    await wait(endpoint.socket)
                if patience.cancelled_caught:
                    return
                async with self._turn:
                    need = endpoint.advance(trio.current_time())
        finally:
            trio.lowlevel.notify_closing(endpoint.socket)
            endpoint.close(trio.current_time())
