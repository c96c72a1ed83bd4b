"""From the bytes of a connection to requests (RFC 9112). No I/O."""

import re
from urllib.parse import quote_from_bytes

import httptools
import msgspec

from actors.static.conditions import accepts
from actors.static.limits import MAX_FIELDS, MAX_HEAD

ONLY_READING = "a static site takes only GET and HEAD"

_END = b"\r\n\r\n"
_ASCII = bytes(range(128))
_REQUEST_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]+ \S+ HTTP/1")
_ABSOLUTE = re.compile(rb"https?://([^/?#]*)/?(.*)", re.IGNORECASE)
_AUTHORITY = re.compile(rb"(\[[0-9A-Fa-f:.]+\]|[\w.~%!$&'()*+;=-]*)(?::\d*)?")


class Rejection(Exception):
    """The client sent something other than a request, so its connection cannot go on."""

    def __init__(self, status: int, reason: str) -> None:
        self.status = status
        self.reason = reason


class Request(msgspec.Struct, frozen=True):
    method: bytes
    # The path and query, as they were sent.
    target: bytes
    # In lower case, without the port. HTTP/1.0 need not name one.
    host: str | None
    # By lower-case name; repeated fields are joined with commas.
    headers: dict[bytes, bytes]
    http10: bool = False
    keep_alive: bool = True
    has_body: bool = False

    @property
    def navigates(self) -> bool:
        """Only a browser that goes to a page asks for HTML by name."""
        return accepts(self.headers.get(b"accept", b""), b"text/html")

    @property
    def follows_a_link(self) -> bool:
        """A link with `download` is no navigation, and has only its mode in common with one."""
        return self.navigates or self.headers.get(b"sec-fetch-mode") == b"navigate"


class Heads:
    """Cuts a connection's input into request heads. Bodies are never read: one ends its connection."""

    def __init__(self) -> None:
        self.unread = b""
        self._checked = 0
        self._checker: httptools.HttpRequestParser | None = None

    def take(self) -> bytes | None:
        """The next head, or None until all of it is in `unread`. Raises `Rejection`."""
        unread = self.unread = self.unread.lstrip(b"\r\n")
        end = unread.find(_END, max(self._checked - len(_END), 0), MAX_HEAD)
        if end < 0:
            self._check_beginning()
            return None
        end += len(_END)
        self.unread, self._checked, self._checker = unread[end:], 0, None
        return unread[:end]

    def _check_beginning(self) -> None:
        """Junk, such as a TLS handshake, is refused now rather than waited on."""
        if len(self.unread) >= MAX_HEAD:
            if self.unread.find(b"\n", 0, MAX_HEAD) < 0:
                raise Rejection(414, f"the URL is longer than {MAX_HEAD // 1024} KiB")
            raise Rejection(431, f"the headers exceed {MAX_HEAD // 1024} KiB; clear this host's cookies")
        if len(self.unread) > self._checked:
            self._checker = self._checker or httptools.HttpRequestParser(_Fields())
            _feed(self._checker, self.unread[self._checked :])
            self._checked = len(self.unread)


def parse(head: bytes) -> Request:
    """Raises `Rejection`."""
    if head.count(b"\n") > MAX_FIELDS + 2:
        raise Rejection(431, f"the request has more than {MAX_FIELDS} headers")
    fields = _Fields()
    parser = httptools.HttpRequestParser(fields)
    _feed(parser, head)
    version, target, headers = parser.get_http_version(), fields.target, fields.headers
    if version not in ("1.1", "1.0"):
        raise Rejection(505, "only HTTP/1.1 and HTTP/1.0 are spoken here")
    http10 = version == "1.0"

    host = _host_name(headers[b"host"]) if b"host" in headers else None
    if host is None and not http10:
        raise Rejection(400, "the Host header is missing")
    if not target.startswith(b"/") and (absolute := _ABSOLUTE.fullmatch(target)):
        host, target = _host_name(absolute[1]), b"/" + absolute[2]

    has_body = b"transfer-encoding" in headers or bool(headers.get(b"content-length", b"").strip(b"0"))
    keep_alive = not has_body and _wants_keep_alive(headers.get(b"connection", b""), http10)
    return Request(parser.get_method(), target, host, headers, http10, keep_alive, has_body)


class _Fields:
    """Receives the parser's callbacks."""

    def __init__(self) -> None:
        self.target = b""
        self.headers: dict[bytes, bytes] = {}

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        name, value = name.lower(), value.rstrip(b" \t")
        self.headers[name] = self.headers[name] + b", " + value if name in self.headers else value


def _feed(parser: httptools.HttpRequestParser, data: bytes) -> None:
    # Some clients send a URL's UTF-8 unescaped, which the parser refuses. No header that we read has any.
    if not data.isascii():
        data = quote_from_bytes(data, safe=_ASCII).encode()
    try:
        parser.feed_data(data)
    except httptools.HttpParserUpgrade:
        pass  # A server may ignore an offer to change protocols.
    except httptools.HttpParserInvalidMethodError:
        if _REQUEST_LINE.match(data):
            raise Rejection(405, ONLY_READING) from None
        raise Rejection(400, "not an HTTP request; this port speaks http://, not https://") from None
    except httptools.HttpParserError as error:
        raise Rejection(400, f"malformed request: {error}") from None


def _host_name(authority: bytes) -> str:
    match = _AUTHORITY.fullmatch(authority)
    if match is None:
        raise Rejection(400, "the Host header is malformed or repeated")
    return match[1].decode().lower().removesuffix(".")


def _wants_keep_alive(connection: bytes, http10: bool) -> bool:
    if not connection:
        return not http10
    options = connection.lower().replace(b",", b" ").split()
    return b"close" not in options and (not http10 or b"keep-alive" in options)
