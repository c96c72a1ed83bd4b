"""From a client's request head to the one that its service gets. No I/O.

`Host` and `Origin` stay as they are, so that a framework's own checks and redirects are right.
"""

import re
from functools import lru_cache
from urllib.parse import quote_from_bytes

import httptools
import msgspec

from actors.proxy.fields import Picker, fields_of, options_of, without
from actors.static.limits import MAX_FIELDS
from actors.static.request import Rejection

# A service may pass a request on to another by name, and that to a third. This many make a loop.
MAX_HOPS = 8
# What lies under this path is the proxy's own, under every name.
OWN_PATH = b"/__nursery/"

_ASCII = bytes(range(128))
_PICKER = Picker("host", "forwarded", "x-forwarded-(?:for|host|port|proto)", "x-nursery-hops")
_ABSOLUTE = re.compile(rb"https?://([^/?#]*)/?(.*)", re.IGNORECASE)
_AUTHORITY = re.compile(rb"(\[[0-9A-Fa-f:.]+\]|[\w.~%!$&'()*+;=-]*)(?::(\d*))?")
_LOOPBACK = re.compile(r"127(?:\.\d{1,3}){3}|localhost|\[::1\]")


class Request(msgspec.Struct, gc=False):
    method: bytes
    target: bytes
    # As it was sent, with the port.
    host: bytes
    subdomain: str
    # What the service gets.
    head: bytes
    # Of the body; None if that comes in chunks.
    length: int | None
    http10: bool
    keep_alive: bool
    websocket: bool

    def fields(self) -> dict[bytes, bytes]:
        return fields_of(self.head)


def parse(head: bytes, client: bytes) -> Request:
    """`client` is the address that it has come from. Raises `Rejection`."""
    _check(head)
    kept, picked = _PICKER.pick(head)
    method, target, version = head[: head.index(b"\r")].split()
    http10, host = version == b"HTTP/1.0", picked.get(b"host", b"").rstrip()
    if not target.startswith(b"/") and (absolute := _ABSOLUTE.fullmatch(target)):
        host, target = absolute[1], b"/" + absolute[2]
        kept = b"".join((b" ".join((method, target, version)), *kept.partition(b"\r\n")[1:]))
    subdomain, forwarding = _destination(host, client, picked.get(b"x-nursery-hops", b"0"))

    length: int | None = 0
    if (coding := picked.get(b"transfer-encoding")) is not None:
        if http10 or b"content-length" in picked or coding.strip().lower() != b"chunked":
            raise Rejection(400, "the body must have either a Content-Length or plain chunks")
        length, forwarding = None, forwarding + b"\r\nTransfer-Encoding: chunked"
    elif b"content-length" in picked:
        length = _number(picked[b"content-length"])
        forwarding += b"\r\nContent-Length: %d" % length

    keep_alive, websocket = not http10, False
    if (connection := picked.get(b"connection", b"keep-alive")) != b"keep-alive":
        options = options_of(connection)
        kept, keep_alive = without(kept, options), keep_alive and b"close" not in options
        # Within any other protocol, requests would reach the service unread.
        if (
            b"upgrade" in options
            and options_of(picked.get(b"upgrade", b"")) == {b"websocket"}
            and length == 0
        ):
            websocket, forwarding = True, forwarding + b"\r\nConnection: Upgrade\r\nUpgrade: websocket"
    head = b"%b%b\r\n\r\n" % (kept, forwarding)
    return Request(method, target, host, subdomain, head, length, http10, keep_alive, websocket)


def _check(head: bytes) -> None:
    if (lines := head.count(b"\n")) > MAX_FIELDS + 2:
        raise Rejection(431, f"the request has more than {MAX_FIELDS} headers")
    if lines != head.count(b"\r"):  # The parser lets one end the request's line, as in HTTP/0.9.
        raise Rejection(400, "malformed request: a line does not end with CR LF")
    if not head.isascii():
        # Some clients send a URL's UTF-8 unescaped, which the parser refuses and a service may take.
        line, end, fields = head.partition(b"\r")
        head = quote_from_bytes(line, safe=_ASCII).encode() + end + fields
    try:
        httptools.HttpRequestParser(None).feed_data(head)
    except httptools.HttpParserUpgrade:
        pass
    except httptools.HttpParserError as error:
        raise Rejection(400, f"malformed request: {error}") from None
    if head.startswith(b"CONNECT "):
        raise Rejection(405, "this proxy makes no tunnels")
    if not head.endswith((b" HTTP/1.1", b" HTTP/1.0"), 0, head.index(b"\r")):
        raise Rejection(505, "only HTTP/1.1 and HTTP/1.0 are spoken here")


@lru_cache(maxsize=64)
def _destination(host: bytes, client: bytes, hops: bytes) -> tuple[str, bytes]:
    """The subdomain, and the fields that say how the request has come."""
    if not host or len(host) > 260 or not (authority := _AUTHORITY.fullmatch(host)):
        raise Rejection(400, "the Host header is missing, malformed or repeated")
    name = authority[1].decode().lower().removesuffix(".")
    if _LOOPBACK.fullmatch(name):
        raise Rejection(404, "this port serves names like web-shop.localhost; dsh-nursery list shows them")
    if not name.endswith(".localhost"):
        raise Rejection(403, "only names that end in .localhost are served here")
    if _number(hops) >= MAX_HOPS:
        raise Rejection(
            508, f"the request has come here {MAX_HOPS} times; a service that passes it on must change Host"
        )
    forwarding = (
        b"\r\nHost: %b\r\nX-Forwarded-For: %b\r\nX-Forwarded-Host: %b\r\nX-Forwarded-Port: %b"
        b"\r\nX-Forwarded-Proto: http\r\nX-Nursery-Hops: %d"
    ) % (host, client, host, authority[2] or b"80", int(hops) + 1)
    return name.removesuffix(".localhost"), forwarding


def _number(value: bytes) -> int:
    if not (value.rstrip().isdigit() and len(value) < 20):
        raise Rejection(400, "Content-Length or X-Nursery-Hops is no number")
    return int(value)
