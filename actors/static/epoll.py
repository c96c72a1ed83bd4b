"""The multiplexer for Linux: one task for all endpoints, on an epoll of its own.

Waking a trio task costs more than answering a request, so this serves every ready socket in one waking.
"""

import math
import select
import sys
from contextlib import closing
from time import perf_counter

import trio

from actors.static.multiplexer import CLOSE, READ, WRITE, Endpoint, Need, Pause

assert sys.platform == "linux"

# How long a site works before every other task has a turn. A call to the nursery takes some fifteen turns.
SLICE = 0.0005
# Deadlines are looked for this often, so they are met up to this much late.
SWEEP_SECONDS = 1.0

_EVENTS: dict[Need, int] = {READ: select.EPOLLIN, WRITE: select.EPOLLOUT}


class EpollMultiplexer:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._watched: dict[int, tuple[Endpoint, Need]] = {}
        self._next_sweep = math.inf
        self._waiting = trio.CancelScope()

    def add(self, endpoint: Endpoint, now: float) -> None:
        # Not with `now`, which is that of a round in which this endpoint was not ready.
        self._arrange(endpoint, endpoint.advance(trio.current_time()), now)

    async def run(self, first: Endpoint) -> None:
        try:
            async with trio.open_nursery() as self._tasks:
                self.add(first, trio.current_time())
                while True:
                    with trio.move_on_at(self._next_sweep) as self._waiting:
                        await trio.lowlevel.wait_readable(self._epoll)
                    await self._work()
        finally:
            with closing(self._epoll):
                for endpoint, _ in self._watched.values():
                    endpoint.close(trio.current_time())

    async def _work(self) -> None:
        """Serve ready endpoints in rounds, until there are none."""
        slice_end, watched = perf_counter() + SLICE, self._watched
        while True:
            ready, now = self._epoll.poll(0), trio.current_time()
            for descriptor, _ in ready:
                if descriptor in watched:
                    endpoint, needed = watched[descriptor]
                    need = endpoint.advance(now)
                    if need is not needed:
                        self._rearrange(descriptor, need, now)
                if perf_counter() > slice_end:
                    await trio.lowlevel.checkpoint()
                    now, slice_end = trio.current_time(), perf_counter() + SLICE
            if now >= self._next_sweep:
                self._sweep(now)
            if not ready:
                return

    def _sweep(self, now: float) -> None:
        for descriptor, (endpoint, _) in list(self._watched.items()):
            if endpoint.deadline <= now:
                self._rearrange(descriptor, CLOSE, now)
        # A site without clients never wakes.
        mortal = any(endpoint.deadline < math.inf for endpoint, _ in self._watched.values())
        self._next_sweep = now + SWEEP_SECONDS if mortal else math.inf

    def _rearrange(self, descriptor: int, need: Need, now: float) -> None:
        self._epoll.unregister(descriptor)
        self._arrange(self._watched.pop(descriptor)[0], need, now)

    def _arrange(self, endpoint: Endpoint, need: Need, now: float) -> None:
        if need == CLOSE:
            endpoint.close(now)
        elif isinstance(need, Pause):
            self._tasks.start_soon(self._resume, endpoint, need)
        else:
            self._watched[endpoint.socket.fileno()] = endpoint, need
            self._epoll.register(endpoint.socket, _EVENTS[need])
            self._next_sweep = min(self._next_sweep, now + SWEEP_SECONDS)

    async def _resume(self, endpoint: Endpoint, pause: Pause) -> None:
        try:
            await pause.wait()
        finally:
            self._arrange(endpoint, pause.then, trio.current_time())
            self._waiting.deadline = self._next_sweep
