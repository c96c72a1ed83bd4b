"""A non-blocking socket that never makes its user wait: what it cannot send yet, it keeps.

Back-pressure is its user's part. Who finds `unsent` after a write pauses the wire that the data came from,
and resumes that when told that this one has drained.
"""

import socket
import ssl
from contextlib import suppress
from typing import Protocol

from actors.proxy.polling import READABLE, WRITABLE, Poller
from actors.static.system import RESET_ON_CLOSE

# The most that a wire holds is about this much. Python takes larger buffers from the system, which is slow.
RECEIVE_BYTES = 120 * 1024

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Handler(Protocol):
    def received(self, data: bytes) -> None: ...

    def drained(self) -> None: ...

    def ended(self, error: OSError | None) -> None:
        """Nothing more will be received."""

    def abort(self) -> None: ...


class Wire:
    def __init__(self, sock: socket.socket, poller: Poller, handler: Handler | None) -> None:
        """One that has no handler is idle, and closes as soon as anything happens to it."""
        sock.setblocking(False)
        self.socket = sock
        self.handler = handler
        self.unsent = b""
        # A write has failed, and all later ones are dropped. What the other side has sent can still be read.
        self.broken = False
        self.at_end = False
        self.paused = False
        self.closed = False
        # Set by every byte that comes or goes, for whoever keeps the time to clear.
        self.moved = True
        self._poller = poller
        self._events = 0
        self._rewatch()

    @property
    def secured(self) -> bool:
        return isinstance(self.socket, ssl.SSLSocket)

    def write(self, data: bytes) -> None:
        if self.unsent:
            self.unsent += data
        elif not self.broken:
            try:
                if (sent := self.socket.send(data)) == len(data):
                    self.moved = True
                    return
                self.unsent = data[sent:]
            except _NOT_NOW:
                self.unsent = data
            except OSError:
                self.broken = True
            self._rewatch()

    def pause(self) -> None:
        self.paused = True
        self._rewatch()

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self._rewatch()

    def shut(self) -> None:
        """Say that nothing more will be sent."""
        with suppress(OSError):  # Not `SSLSocket`'s own, after which it would read past its cipher.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def advance(self) -> None:
        if self.unsent:
            self._flush()
        if not self._events & READABLE:
            return
        error = None
        try:
            data = self.socket.recv(RECEIVE_BYTES)
        except _NOT_NOW:
            return
        except OSError as failure:
            data, error, self.broken = b"", failure, True
        if self.handler is None:
            self.close()
        elif data:
            self.moved = True
            self.handler.received(data)
        else:
            self.at_end = True
            self._rewatch()
            self.handler.ended(error)

    def abort(self) -> None:
        if self.handler:
            self.handler.abort()
        self.close()

    def detach(self) -> socket.socket:
        """The socket is then the caller's."""
        self.closed, self.broken, self.unsent = True, True, b""
        self._rewatch()
        return self.socket

    def close(self, *, reset: bool = False) -> None:
        """A `reset` tells the other side that what it has got is not all."""
        if not self.closed:
            with self.detach() as sock, suppress(OSError):
                if reset:
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)

    def _flush(self) -> None:
        try:
            self.unsent, self.moved = self.unsent[self.socket.send(self.unsent) :], True
        except _NOT_NOW:
            return
        except OSError:
            self.unsent, self.broken = b"", True
        if not self.unsent:
            self._rewatch()
            if self.handler:
                self.handler.drained()

    def _rewatch(self) -> None:
        reads = not (self.paused or self.at_end or self.closed)
        if (events := READABLE * reads | WRITABLE * bool(self.unsent)) != self._events:
            self._poller.watch(self, self._events, events)
            self._events = events
