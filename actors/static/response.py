"""A response as data, and as bytes. No I/O."""

from http import HTTPStatus

import msgspec

from actors.static.conditions import format_date
from actors.static.entries import File
from actors.static.request import Request

# With the first, a browser asks again every time. It then remembers no redirect either, not even a 301.
ALWAYS = b"Cache-Control: no-cache\r\nX-Content-Type-Options: nosniff\r\n"

_PHRASES = {it.value: it.phrase.encode() for it in HTTPStatus}


class Response(msgspec.Struct, frozen=True):
    status: int
    # Whole lines, each with its line end.
    headers: bytes
    # The body is a text, or a span of a file.
    text: bytes = b""
    file: File | None = None
    span: range = range(0)
    # For the log alone: why the request failed, or got something other than it asked for.
    reason: str = ""
    # Of a file's 200 or 304: its ETag, and the headers of its 304.
    etag: bytes = b""
    not_modified: bytes = b""


class Answer(msgspec.Struct, frozen=True, gc=False):
    """A response that is ready to send: `data`, and then `span` of a file, which the receiver closes."""

    data: bytes
    keep_alive: bool
    # The client may still be sending when the answer ends.
    linger: bool = False
    descriptor: int | None = None
    span: range = range(0)


def describing(media_type: bytes, length: int) -> bytes:
    return b"Content-Type: %s\r\nContent-Length: %d\r\n" % (media_type, length)


def plain(status: int, text: str, headers: bytes = b"", reason: str = "") -> Response:
    body = text.encode()
    if status == 405:
        headers += b"Allow: GET, HEAD\r\n"
    headers += describing(b"text/plain; charset=utf-8", len(body))
    return Response(status, ALWAYS + headers, body, reason=reason)


def redirect(status: int, location: bytes) -> Response:
    return plain(status, "it is elsewhere", b"Location: %s\r\n" % location)


def start_of_head(status: int, date: bytes) -> bytes:
    return b"HTTP/1.1 %d %s\r\nDate: %s\r\n" % (status, _PHRASES[status], date)


def end_of_head(request: Request) -> bytes:
    if request.keep_alive:
        return b"Connection: keep-alive\r\n\r\n" if request.http10 else b"\r\n"
    return b"Connection: close\r\n\r\n"


def render(response: Response, request: Request, second: int) -> bytes:
    """All that is sent, up to the span of a file."""
    head = start_of_head(response.status, format_date(second)) + response.headers + end_of_head(request)
    return head if request.method == b"HEAD" else head + response.text
