"""Calls an endpoint when its socket is ready.

Waking a trio task costs more than answering a request. So on Linux one task serves all ready sockets from
its own epoll. Other systems use a task for each socket. Both reactors let the other tasks of the nursery
run after a bounded amount of work, however many endpoints are busy.
"""

import select
import socket
import sys
from time import perf_counter
from typing import Protocol

import trio

# The same numbers as EPOLLIN and EPOLLOUT.
READ, WRITE = 1, 4
# Seconds of work before the other tasks get a turn. A call to the nursery needs about fifteen turns.
TIME_SLICE = 0.0005


class Endpoint(Protocol):
    socket: socket.socket

    def advance(self, now: float) -> None:
        """Do a small, bounded amount of work. There may be none to do. An exception ends the reactor.

        Endpoints get the same `now` only if all of them were ready at that time.
        """


class TaskReactor:
    def __init__(self) -> None:
        self._waits: dict[tuple[Endpoint, int], trio.CancelScope] = {}
        # Taking the lock is a checkpoint, so only one endpoint works in each round of the scheduler.
        self._turn = trio.Lock()

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._tasks:
            task_status.started()
            await trio.sleep_forever()

    def watch(self, endpoint: Endpoint, before: int, events: int) -> None:
        """Wait for `events` instead of `before`. Set the events to 0 before closing the socket."""
        for event in (READ, WRITE):
            if before & event and not events & event:
                self._waits.pop((endpoint, event)).cancel()
            elif events & event and not before & event:
                scope = self._waits[endpoint, event] = trio.CancelScope()
                self._tasks.start_soon(self._drive, endpoint, event, scope)

    def defer(self, endpoint: Endpoint, now: float) -> None:
        """Called from `advance`: advance the endpoint once more, before any other task runs."""
        endpoint.advance(now)

    def close(self) -> None:
        self._waits.clear()

    async def _drive(self, endpoint: Endpoint, event: int, scope: trio.CancelScope) -> None:
        wait = trio.lowlevel.wait_readable if event == READ else trio.lowlevel.wait_writable
        with scope:
            while not scope.cancel_called:
                await wait(endpoint.socket)
                async with self._turn:
                    if not scope.cancel_called:
                        endpoint.advance(trio.current_time())


if sys.platform == "linux":

    class EpollReactor:
        def __init__(self) -> None:
            self._epoll = select.epoll()
            self._endpoints: dict[int, Endpoint] = {}
            self._deferred: list[Endpoint] = []

        async def run(self, task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            poll, endpoints = self._epoll.poll, self._endpoints
            clock = trio.lowlevel.current_clock().current_time
            while True:
                await trio.lowlevel.wait_readable(self._epoll)
                slice_end = perf_counter() + TIME_SLICE
                while ready := [(descriptor, endpoints[descriptor]) for descriptor, _ in poll(0)]:
                    now = clock()
                    for descriptor, endpoint in ready:
                        if endpoints.get(descriptor) is endpoint:
                            endpoint.advance(now)
                        if perf_counter() > slice_end:
                            self._advance_deferred(now)
                            await trio.lowlevel.checkpoint()
                            slice_end = perf_counter() + TIME_SLICE
                    if self._deferred:
                        self._advance_deferred(now)

        def defer(self, endpoint: Endpoint, now: float) -> None:
            self._deferred.append(endpoint)

        def _advance_deferred(self, now: float) -> None:
            for endpoint in self._deferred:
                endpoint.advance(now)
            self._deferred.clear()

        def watch(self, endpoint: Endpoint, before: int, events: int) -> None:
            descriptor = endpoint.socket.fileno()
            if not events:
                del self._endpoints[descriptor]
                self._epoll.unregister(descriptor)
            elif before:
                self._epoll.modify(descriptor, events)
            else:
                self._epoll.register(descriptor, events)
                self._endpoints[descriptor] = endpoint

        def close(self) -> None:
            self._epoll.close()

    Reactor = EpollReactor
else:
    Reactor = TaskReactor
