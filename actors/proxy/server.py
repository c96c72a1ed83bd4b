"""The proxy's server: it admits clients, and closes those whose time is up."""

import socket
from contextlib import closing

import trio

from actors.fleet.messages import FleetMessage
from actors.proxy import pages
from actors.proxy.client import Client
from actors.proxy.polling import NativePoller
from actors.proxy.route import Routes
from actors.runtime.files import descriptor_limit
from actors.runtime.mailbox import Mailbox
from actors.settings import Settings
from actors.static.limits import MAX_CONNECTIONS
from actors.static.request import Rejection

# A client's socket, the one to its service, and that one's other end if it is a static site of ours.
# A quarter is left for the rest of the nursery.
DESCRIPTORS_EACH = 4
# Deadlines are looked for this often, so they are met up to this much late.
SWEEP_SECONDS = 1.0
# Out of descriptors, clients wait in the kernel's queue.
EXHAUSTED_SECONDS = 0.1


class Server:
    def __init__(self, settings: Settings, fleet: Mailbox[FleetMessage]) -> None:
        self.routes = Routes(settings, fleet)
        self._poller = NativePoller()
        self._clients: set[Client] = set()
        self._limit = min(MAX_CONNECTIONS, descriptor_limit() // DESCRIPTORS_EACH)
        self._admitted = trio.Event()

    async def serve(self, listeners: list[socket.socket]) -> None:
        with closing(self._poller):
            async with trio.open_nursery() as tasks:
                await tasks.start(self._poller.run)
                for listener in listeners:
                    tasks.start_soon(self._accept, listener, tasks)
                try:
                    await self._sweep()
                finally:
                    for client in list(self._clients):
                        client.abort()
                    self.routes.close()

    async def _accept(self, listener: socket.socket, tasks: trio.Nursery) -> None:
        while True:
            await trio.lowlevel.wait_readable(listener)
            try:
                sock, (address, *_) = listener.accept()
            except (BlockingIOError, ConnectionError):  # It has given up.
                continue
            except OSError:
                await trio.sleep(EXHAUSTED_SECONDS)
                continue
            if len(self._clients) >= self._limit:
                pages.turn_away(
                    sock, Rejection(503, f"{self._limit} connections are open already; close some")
                )
            else:
                Client(sock, address, self._poller, self.routes, tasks, self._clients)
                self._admitted.set()

    async def _sweep(self) -> None:
        """A proxy without connections never wakes."""
        while True:
            await self._admitted.wait()
            self._admitted = trio.Event()
            while self.routes.sweep() or self._clients:
                await trio.sleep(SWEEP_SECONDS)
                now = trio.current_time()
                for client in list(self._clients):
                    client.check_time(now)
