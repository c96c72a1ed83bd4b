"""Opening a connection to a service's own address."""

import socket
import ssl
from contextlib import ExitStack
from urllib.parse import urlsplit

import trio

# A connection that waits in a full queue is tried again, which also finds out whether the service still runs.
CONNECT_PATIENCE = 5.0


async def connect(url: str) -> socket.socket:
    """Raises `OSError`. A service's URL has `localhost` only if no stranger has either loopback address."""
    address = urlsplit(url)
    *first, last = ("127.0.0.1", "::1") if address.hostname == "localhost" else (address.hostname or "",)
    for host in first:
        try:
            return await _connect(host, address.port or 0)
        except ConnectionRefusedError:
            continue
    return await _connect(last, address.port or 0)


async def _connect(host: str, port: int) -> socket.socket:
    with trio.socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with trio.move_on_after(CONNECT_PATIENCE):
            await sock.connect((host, port))
            return socket.socket(fileno=sock.detach())
    raise TimeoutError


async def secured(plain: socket.socket) -> socket.socket:
    """Raises `OSError`. The listener is the service's own, and a dev server signs its certificate itself."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    plain.setblocking(False)
    with ExitStack() as unless_done, trio.move_on_after(CONNECT_PATIENCE):
        sock = context.wrap_socket(plain, server_hostname="localhost", do_handshake_on_connect=False)
        unless_done.enter_context(sock)
        while True:
            try:
                sock.do_handshake()
            except ssl.SSLWantReadError:
                await trio.lowlevel.wait_readable(sock)
            except ssl.SSLWantWriteError:
                await trio.lowlevel.wait_writable(sock)
            else:
                unless_done.pop_all()
                return sock
    raise TimeoutError
