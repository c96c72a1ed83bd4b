"""Parses the requests and responses that the proxy relays, and rewrites their heads. No I/O.

`Host` and `Origin` stay unchanged, so that a framework's own checks and redirects work.
"""

import re
from functools import lru_cache

import httptools
import msgspec

from actors.net.http import (
    LOOPBACK,
    MAX_HEAD,
    Rejection,
    parse_fields,
    parse_host,
    parse_options,
    parse_request_line,
)

# A service may forward a request to another name, and so on. After this many hops we assume a loop.
MAX_HOPS = 8
# The proxy answers the paths below this prefix itself, under every name.
OWN_PATH = b"/__nursery/"

# The proxy removes these fields from a head, and writes its own where needed.
_HOP_BY_HOP = rb"connection|keep-alive|proxy-connection|te|trailer|upgrade|content-length|transfer-encoding"
_FORWARDING = rb"host|forwarded|x-forwarded-(?:for|host|port|proto)|x-nursery-hops"
_REQUEST_FIELDS = re.compile(rb"\r\n(%b|%b):[ \t]*([^\r]*)" % (_FORWARDING, _HOP_BY_HOP), re.IGNORECASE)
_RESPONSE_FIELDS = re.compile(rb"\r\n(%b):[ \t]*([^\r]*)" % _HOP_BY_HOP, re.IGNORECASE)
_FIELD = re.compile(rb"\r\n([^:\r]+):[^\r]*")
# Browsers accept a bare line feed from a server, so hand-written servers may rely on that.
_END_OF_RESPONSE_HEAD = re.compile(rb"\n\r?\n")
# A chunked body ends with an empty line. The first bytes of that line may have arrived earlier.
_POSSIBLE_END_OF_CHUNKS = re.compile(rb"(?:\A|\A\r|(?<=\n)\r)\n")
# These signs mark an exchange that lasts for as long as the client likes. A long poll looks like any slow
# request, so it is known only by its URL: Socket.IO's, SockJS's, MkDocs's, MessageBus's, or one that says so.
_LONG_POLL = re.compile(
    rb"[?&]transport=polling|/xhr(?:_streaming)?\?|^/livereload/|^/message-bus/|long-?poll"
)
_ENDLESS_TYPE = re.compile(
    rb"\ncontent-type:\s*(?:text/event-stream|multipart/x-mixed-replace)", re.IGNORECASE
)
_FEED_TYPE = re.compile(
    rb"\ncontent-type:\s*(?:audio/|video/|application/(?:x-ndjson|jsonl|json-seq|stream\+json))", re.I
)


class Malformed(Exception):
    """A body or a response is invalid. The message says why."""


# The three ways in which a body ends (RFC 9112 §6). `take` returns the content that is in `data`, and the
# bytes after the body, or None if the body has not ended yet.


class FixedLength:
    def __init__(self, length: int) -> None:
        self._left = length

    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        left = self._left
        if len(data) < left:
            self._left = left - len(data)
            return data, None
        return data[:left], data[left:]


class Chunked:
    """Drops chunk extensions and trailers. Raises `Malformed`."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._complete = False
        self.on_body = self._parts.append
        self._parser = httptools.HttpResponseParser(self)
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def on_message_complete(self) -> None:
        self._complete = True

    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        # The parser does not report where a message ends, so we stop feeding it at each possible end.
        start, view = 0, memoryview(data)
        try:
            for end in (*(match.end() for match in _POSSIBLE_END_OF_CHUNKS.finditer(data)), len(data)):
                self._parser.feed_data(view[start:end])
                start = end
                if self._complete:
                    break
        except httptools.HttpParserError as error:
            raise Malformed(f"a chunk is malformed: {error}") from None
        content = b"".join(self._parts)
        self._parts.clear()
        return content, data[start:] if self._complete else None


class UntilClosed:
    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        return data, None


Body = FixedLength | Chunked | UntilClosed


def chunk(content: bytes, *, last: bool) -> bytes:
    framed = b"%x\r\n%b\r\n" % (len(content), content) if content else b""
    return framed + b"0\r\n\r\n" if last else framed


class Request(msgspec.Struct, gc=False):
    """The methods rely on headers that a browser sets, and that a web page cannot forge."""

    method: bytes
    target: bytes
    # As the client sent it, with the port.
    host: bytes
    # The label just before `.localhost`. Any labels before that are the app's own, such as a tenant's.
    subdomain: str
    # The rewritten head, which the service gets.
    head: bytes
    # The length of the body, or None if the body is chunked.
    length: int | None
    http10: bool
    keep_alive: bool
    websocket: bool

    def is_same_origin(self) -> bool:
        fields = parse_fields(self.head)
        return (
            fields.get(b"origin", b"").lower() == b"http://" + self.host.lower()
            and fields.get(b"sec-fetch-site", b"same-origin") == b"same-origin"
        )

    def may_start_service(self) -> bool:
        """True for the service's own pages, for a person who opens its address, and for non-browsers."""
        fields = parse_fields(self.head)
        if b"sec-purpose" in fields or b"purpose" in fields:  # The browser is only prefetching.
            return False
        if site := fields.get(b"sec-fetch-site"):
            opened = self.method == b"GET" and fields.get(b"sec-fetch-dest") == b"document"
            return opened or site in (b"none", b"same-origin")
        # A WebSocket sends only `Origin`, and an older browser only `Referer`.
        source = fields.get(b"origin") or fields.get(b"referer")
        return source is None or (source.lower() + b"/").startswith(b"http://%b/" % self.host.lower())

    def is_page_load(self) -> bool:
        """Whether a browser will show the response as a page. HTML that a script fetches does not count."""
        if b"text/html" not in self.head:
            return False
        fields = parse_fields(self.head)
        if destination := fields.get(b"sec-fetch-dest"):
            return destination in (b"document", b"iframe", b"frame")
        return fields.get(b"accept", b"").startswith(b"text/html") and b"x-requested-with" not in fields

    def is_event_source(self) -> bool:
        return self.method == b"GET" and parse_fields(self.head).get(b"accept") == b"text/event-stream"


class Response(msgspec.Struct, gc=False):
    status: int
    # Without the framing, the hop-by-hop fields, and the last two line ends.
    head: bytes
    body: Body
    # The value of `Content-Length`. It may describe a body that is not sent, as for HEAD.
    length: int | None
    # Whether the service will accept another request on this connection.
    keep_alive: bool


def parse_request(head: bytes, client_address: bytes) -> Request:
    """Raises `Rejection`."""
    method, target, host, http10 = parse_request_line(head)
    if method == b"CONNECT":
        raise Rejection(405, "this proxy does not support CONNECT")
    kept, removed = _remove_fields(_REQUEST_FIELDS, head)
    if host is None:
        host = removed.get(b"host", b"").rstrip()
    else:
        kept = b"%b %b HTTP/1.%d" % (method, target, not http10) + kept[head.index(b"\r") :]
    subdomain, added = _destination(host, client_address, removed.get(b"x-nursery-hops", b"0"))

    length: int | None = 0
    if (coding := removed.get(b"transfer-encoding")) is not None:
        if http10 or b"content-length" in removed or coding.strip().lower() != b"chunked":
            raise Rejection(400, "the body needs either Content-Length or Transfer-Encoding: chunked")
        length, added = None, added + b"\r\nTransfer-Encoding: chunked"
    elif b"content-length" in removed:
        length = _number(removed[b"content-length"])
        added += b"\r\nContent-Length: %d" % length

    keep_alive, websocket = not http10, False
    if (connection := removed.get(b"connection", b"keep-alive")) != b"keep-alive":
        options, upgrade = parse_options(connection), parse_options(removed.get(b"upgrade", b""))
        kept, keep_alive = without_fields(kept, options), keep_alive and b"close" not in options
        # After an upgrade to another protocol, further requests would reach the service unchecked.
        if b"upgrade" in options and upgrade == {b"websocket"} and length == 0:
            websocket, added = True, added + b"\r\nConnection: Upgrade\r\nUpgrade: websocket"
    head = b"%b%b\r\n\r\n" % (kept, added)
    return Request(method, target, host, subdomain, head, length, http10, keep_alive, websocket)


@lru_cache(maxsize=64)
def _destination(host: bytes, client_address: bytes, hops: bytes) -> tuple[str, bytes]:
    """The subdomain, and the fields that tell the service how the request arrived."""
    if not 0 < len(host) <= 260:
        raise Rejection(400, "the Host header is missing or too long")
    name, port = parse_host(host)
    if LOOPBACK.fullmatch(name):
        raise Rejection(404, "this port serves names like web-shop.localhost; dsh-nursery list shows them")
    if not name.endswith(".localhost"):
        raise Rejection(403, "only names that end in .localhost are served here")
    if _number(hops) >= MAX_HOPS:
        raise Rejection(508, f"the request looped {MAX_HOPS} times; a service must change Host to forward it")
    return name.removesuffix(".localhost").rpartition(".")[2], (
        b"\r\nHost: %b\r\nX-Forwarded-For: %b\r\nX-Forwarded-Host: %b\r\nX-Forwarded-Port: %b"
        b"\r\nX-Forwarded-Proto: http\r\nX-Nursery-Hops: %d"
    ) % (host, client_address, host, port, int(hops) + 1)


def _number(value: bytes) -> int:
    if not (value.rstrip().isdigit() and len(value) < 20):
        raise Rejection(400, "Content-Length or X-Nursery-Hops is not a number")
    return int(value)


def end_of_response_head(data: bytes, checked: int) -> int:
    """0 while the head is incomplete. The first `checked` bytes were searched before. Raises `Malformed`."""
    if not data.startswith(b"HTTP/1."[: len(data)]):
        raise Malformed("it is not HTTP")
    if end := _END_OF_RESPONSE_HEAD.search(data, max(checked - 2, 0), MAX_HEAD):
        return end.end()
    if len(data) >= MAX_HEAD:
        raise Malformed(f"its headers exceed {MAX_HEAD // 1024} KiB")
    return 0


def parse_response(head: bytes, method: bytes) -> Response:
    """Raises `Malformed`."""
    if head.count(b"\n") != head.count(b"\r\n"):
        head = re.sub(rb"\r?\n", b"\r\n", head)
    parser = httptools.HttpResponseParser(None)
    try:
        parser.feed_data(head)
    except httptools.HttpParserUpgrade:
        pass
    except httptools.HttpParserError as error:
        raise Malformed(f"its head is malformed: {error}") from None
    status, (kept, removed) = parser.get_status_code(), _remove_fields(_RESPONSE_FIELDS, head)
    if status < 100:
        raise Malformed(f"it has the status {status}")

    if not (keep_alive := head.startswith(b"HTTP/1.1")):
        kept = b"HTTP/1.1" + kept[8:]
    if (connection := removed.get(b"connection", b"keep-alive")) != b"keep-alive":
        options = parse_options(connection)
        kept, keep_alive = without_fields(kept, options), keep_alive and b"close" not in options

    length = int(removed[b"content-length"]) if b"content-length" in removed else None
    body: Body
    if status < 200 or status in (204, 304) or method == b"HEAD":
        body = FixedLength(0)
    elif (coding := removed.get(b"transfer-encoding")) is not None:
        if length is not None or coding.strip().lower() != b"chunked":
            raise Malformed("it needs either Content-Length or Transfer-Encoding: chunked")
        body = Chunked()
    else:
        body = UntilClosed() if length is None else FixedLength(length)
    return Response(status, kept, body, length, keep_alive)


def is_endless(request: Request, response: Response | None) -> bool:
    """Whether waiting for the end of an exchange would be in vain. `response` is None until it has begun."""
    if _LONG_POLL.search(request.target):
        return True
    if response is None:
        return request.websocket or request.is_event_source()
    is_feed = request.method == b"GET" and _FEED_TYPE.search(response.head)
    # A player that is paused stops reading its range. It asks for the rest again if the connection is lost.
    return response.status in (101, 206) or (
        response.length is None and bool(is_feed or _ENDLESS_TYPE.search(response.head))
    )


def without_fields(head: bytes, names: set[bytes]) -> bytes:
    return _FIELD.sub(lambda field: b"" if field[1].lower() in names else field[0], head)


def _remove_fields(pattern: re.Pattern[bytes], head: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """The head without these fields and its last two line ends, and the fields by lower-case name."""
    parts = pattern.split(head[:-4])
    removed: dict[bytes, bytes] = {}
    for index in range(1, len(parts), 3):
        name = parts[index].lower()
        removed[name] = removed[name] + b", " + parts[index + 1] if name in removed else parts[index + 1]
    return b"".join(parts[::3]), removed
