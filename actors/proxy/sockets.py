"""The sockets of the proxy: writing without waiting, and connecting to a service."""

import logging
import socket
import ssl
from contextlib import ExitStack, suppress
from typing import Protocol

import trio

from actors.net.reactor import READ, WRITE, Reactor
from actors.net.server import RESET_ON_CLOSE

# A socket buffers at most about this much. Python allocates larger buffers from the system, which is slow.
RECEIVE_BYTES = 120 * 1024
# A connection may wait in a full backlog. The caller then checks that the service still runs, and retries.
CONNECT_TIMEOUT = 5.0

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

logger = logging.getLogger(__name__)


class Handler(Protocol):
    def received(self, data: bytes) -> None: ...

    def drained(self) -> None: ...

    def ended(self, error: OSError | None) -> None:
        """Nothing more will be received."""

    def abort(self) -> None: ...


class BufferedSocket:
    """A non-blocking socket that keeps the bytes that it cannot send yet.

    The handler provides the back-pressure. If `unsent` is not empty after a write, the handler pauses the
    socket that the data came from, and resumes that socket in `drained`.
    """

    def __init__(self, sock: socket.socket, reactor: Reactor, handler: Handler | None) -> None:
        """A socket without a handler is idle. It closes as soon as it receives anything."""
        self.socket = sock
        self.handler = handler
        self.unsent = b""
        # `broken` means that a write has failed. Later writes are dropped, but reading may still work.
        self.broken = self.at_eof = self.paused = self.closed = False
        # Every read and write sets this flag, and the check for timeouts clears it.
        self.active = True
        self._reactor = reactor
        self._events = 0
        self._update_events()

    @property
    def uses_tls(self) -> bool:
        return isinstance(self.socket, ssl.SSLSocket)

    def write(self, data: bytes) -> None:
        if self.unsent:
            self.unsent += data
        elif not self.broken:
            try:
                if (sent := self.socket.send(data)) == len(data):
                    self.active = True
                    return
                self.unsent = data[sent:]
            except _WOULD_BLOCK:
                self.unsent = data
            except OSError:
                self.broken = True
            self._update_events()

    def pause(self) -> None:
        self.paused = True
        self._update_events()

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self._update_events()

    async def peek(self) -> bytes:
        """Wait for the next bytes of a paused socket, and leave them to be received. Not for TLS."""
        with suppress(OSError), self.socket.dup() as copy:
            await trio.lowlevel.wait_readable(copy)
            return copy.recv(RECEIVE_BYTES, socket.MSG_PEEK)
        return b""

    def send_eof(self) -> None:
        with suppress(OSError):  # After `SSLSocket.shutdown`, reads would no longer be decrypted.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def advance(self, now: float) -> None:
        try:
            if self.unsent:
                self._flush()
            if not self._events & READ:
                return
            error = None
            try:
                data = self.socket.recv(RECEIVE_BYTES)
            except _WOULD_BLOCK:
                return
            except OSError as failure:
                data, error, self.broken = b"", failure, True
            if self.handler is None:
                self.close()
            elif data:
                self.active = True
                self.handler.received(data)
            else:
                self.at_eof = True
                self._update_events()
                self.handler.ended(error)
        except Exception:  # A bug that one connection triggers must not end the other connections.
            logger.exception("a connection of the proxy failed")
            if self.handler:
                self.handler.abort()
            self.close()

    def detach(self) -> socket.socket:
        """The caller becomes the owner of the socket."""
        self.closed, self.broken, self.unsent = True, True, b""
        self._update_events()
        return self.socket

    def close(self, *, reset: bool = False) -> None:
        """A `reset` tells the other side that the data is incomplete."""
        if not self.closed:
            with self.detach() as sock, suppress(OSError):
                if reset:
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)

    def _flush(self) -> None:
        try:
            self.unsent, self.active = self.unsent[self.socket.send(self.unsent) :], True
        except _WOULD_BLOCK:
            return
        except OSError:
            self.unsent, self.broken = b"", True
        if not self.unsent:
            self._update_events()
            if self.handler:
                self.handler.drained()

    def _update_events(self) -> None:
        events = (0 if self.paused or self.at_eof or self.closed else READ) | (WRITE if self.unsent else 0)
        if events != self._events:
            self._reactor.watch(self, self._events, events)
            self._events = events


async def connect(ip: str, port: int) -> socket.socket:
    """Raises `OSError`. We never try several addresses, because Windows takes 2 s to refuse a connection."""
    with trio.socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with trio.move_on_after(CONNECT_TIMEOUT):
            await sock.connect((ip, port))
            connected = socket.socket(fileno=sock.detach())
            connected.setblocking(False)
            return connected
    raise TimeoutError


async def start_tls(plain: socket.socket) -> socket.socket:
    """Raises `OSError`. The certificate is not verified, because a dev server signs its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with ExitStack() as close_on_failure, trio.move_on_after(CONNECT_TIMEOUT):
        sock = context.wrap_socket(plain, server_hostname="localhost", do_handshake_on_connect=False)
        close_on_failure.enter_context(sock)
        while True:
            try:
                sock.do_handshake()
            except ssl.SSLWantReadError:
                await trio.lowlevel.wait_readable(sock)
            except ssl.SSLWantWriteError:
                await trio.lowlevel.wait_writable(sock)
            else:
                close_on_failure.pop_all()
                return sock
    raise TimeoutError
