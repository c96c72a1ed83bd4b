"""Telling wires when their sockets are ready.

A static site's multiplexer will not do here: what a wire waits for changes when its partner moves.
"""

import logging
import socket
import sys
from time import perf_counter
from typing import Protocol

import trio

# As epoll numbers them.
READABLE, WRITABLE = 1, 4
# How long the proxy works before every other task has a turn.
SLICE = 0.0005

logger = logging.getLogger(__name__)


class Watched(Protocol):
    socket: socket.socket

    def advance(self) -> None:
        """Do a small, bounded piece of work. May be called when there is none."""

    def abort(self) -> None: ...


class Poller(Protocol):
    async def run(self, task_status: trio.TaskStatus[None]) -> None: ...

    def watch(self, wire: Watched, before: int, events: int) -> None:
        """From now on wait for `events`, where it was `before`. A socket that closes must be at 0."""

    def close(self) -> None: ...


class TaskPoller:
    """A task for each socket and direction: the way that works on every system."""

    def __init__(self) -> None:
        self._waits: dict[tuple[Watched, int], trio.CancelScope] = {}
        # Taking it is a checkpoint, so one wire works in each round of the scheduler.
        self._turn = trio.Lock()

    def close(self) -> None:
        self._waits.clear()

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._tasks:
            task_status.started()
            await trio.sleep_forever()

    def watch(self, wire: Watched, before: int, events: int) -> None:
        for event in (READABLE, WRITABLE):
            if before & event and not events & event:
                self._waits.pop((wire, event)).cancel()
            elif events & event and not before & event:
                scope = self._waits[wire, event] = trio.CancelScope()
                self._tasks.start_soon(self._drive, wire, event, scope)

    async def _drive(self, wire: Watched, event: int, scope: trio.CancelScope) -> None:
        wait = trio.lowlevel.wait_readable if event == READABLE else trio.lowlevel.wait_writable
        with scope:
            while not scope.cancel_called:
                await wait(wire.socket)
                async with self._turn:
                    try:
                        wire.advance()
                    except Exception:  # noqa: BLE001
                        _contain_bug(wire)


def _contain_bug(wire: Watched) -> None:
    """One that a connection meets must not end the others."""
    logger.exception("a connection of the proxy failed")
    wire.abort()


if sys.platform == "linux":
    import select

    class EpollPoller:
        """Waking a task costs more than passing a request on, so this serves all that is ready in one."""

        def __init__(self) -> None:
            self._epoll = select.epoll()
            self._wires: dict[int, Watched] = {}

        def close(self) -> None:
            self._epoll.close()

        async def run(self, task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            poll, wires = self._epoll.poll, self._wires
            while True:
                await trio.lowlevel.wait_readable(self._epoll)
                slice_end = perf_counter() + SLICE
                while ready := poll(0, 256):
                    for descriptor, _ in ready:
                        if wire := wires.get(descriptor):
                            try:
                                wire.advance()
                            except Exception:  # noqa: BLE001
                                _contain_bug(wire)
                        if perf_counter() > slice_end:
                            await trio.lowlevel.checkpoint()
                            slice_end = perf_counter() + SLICE

        def watch(self, wire: Watched, before: int, events: int) -> None:
            descriptor = wire.socket.fileno()
            if not events:
                del self._wires[descriptor]
                self._epoll.unregister(descriptor)
            elif before:
                self._epoll.modify(descriptor, events)
            else:
                self._epoll.register(descriptor, events)
                self._wires[descriptor] = wire

    NativePoller = EpollPoller
else:
    NativePoller = TaskPoller
