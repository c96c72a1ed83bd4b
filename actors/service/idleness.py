"""Sees whether a service is in use at its own port, where the proxy cannot see it."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil
import trio

from actors.process.identity import unless_hidden
from actors.runtime.threads import in_thread

# Linux and Windows list a closed connection for a minute more, in the state TIME_WAIT. On macOS we may list
# only the open connections of our own processes, so we look more often.
SAMPLE_INTERVAL = 2.0 if sys.platform == "darwin" else 20.0


class PortUse:
    def __init__(self) -> None:
        self._last_used = trio.current_time()
        self._clients: dict[int, bool] = {}

    async def unused_for(self, pid: int, port: int) -> float:
        """The seconds since a connection was last seen open, or seen for the first time."""
        with suppress(OSError, psutil.Error):
            known, self._clients = self._clients, await in_thread(_clients, pid, port)
            if any(is_open or client not in known for client, is_open in self._clients.items()):
                self._last_used = trio.current_time()
        return trio.current_time() - self._last_used


def _clients(pid: int, port: int) -> dict[int, bool]:
    """The port of each client of this port, and whether its connection is still open."""
    clients = {}
    for connection in _connections(pid):
        if connection.laddr and connection.raddr:
            own, other = connection.laddr, connection.raddr
            if own.port == port:
                clients[other.port] = connection.status == psutil.CONN_ESTABLISHED
            elif other.port == port and other.ip == own.ip:  # TIME_WAIT is on the side that closed first.
                clients.setdefault(own.port, False)
    return clients


def _connections(pid: int) -> Iterator[Any]:
    if sys.platform == "darwin":
        first = psutil.Process(pid)
        for process in (first, *first.children(recursive=True)):
            with unless_hidden:
                yield from process.net_connections("tcp")
    else:
        yield from psutil.net_connections("tcp")
