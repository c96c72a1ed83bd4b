"""From a service's response head to the one that the client gets. No I/O."""

import re

import httptools
import msgspec

from actors.proxy.bodies import Body, Chunked, Counted, Malformed, UntilClosed
from actors.proxy.fields import Picker, options_of, without
from actors.static.limits import MAX_HEAD

_PICKER = Picker()
# Browsers take a bare line feed from a server, so one that was written by hand works with them.
_END = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\r?\n")


class Response(msgspec.Struct, gc=False):
    status: int
    # Without the framing, the fields for one hop, and the last two line ends.
    head: bytes
    body: Body
    # What its Content-Length says, which may be about a body that is not sent.
    length: int | None
    # Whether the service will take another request on this connection.
    keep_alive: bool


def end_of_head(data: bytes, checked: int) -> int:
    """0 if there is none yet. The first `checked` bytes are known to have none. Raises `Malformed`."""
    if not data.startswith(b"HTTP/1."[: len(data)]):
        raise Malformed("its answer is not HTTP")
    if end := _END.search(data, max(checked - 2, 0), MAX_HEAD):
        return end.end()
    if len(data) >= MAX_HEAD:
        raise Malformed(f"its answer's headers exceed {MAX_HEAD // 1024} KiB")
    return 0


def parse(head: bytes, method: bytes) -> Response:
    """Raises `Malformed`."""
    if head.count(b"\n") != head.count(b"\r\n"):
        head = _LINE_END.sub(b"\r\n", head)
    parser = httptools.HttpResponseParser(None)
    try:
        parser.feed_data(head)
    except httptools.HttpParserUpgrade:
        pass
    except httptools.HttpParserError as error:
        raise Malformed(f"its answer is malformed: {error}") from None
    status, (kept, picked) = parser.get_status_code(), _PICKER.pick(head)
    if status < 100:
        raise Malformed(f"its answer has the status {status}")

    if not (keep_alive := head.startswith(b"HTTP/1.1")):
        kept = b"HTTP/1.1" + kept[8:]
    if (connection := picked.get(b"connection", b"keep-alive")) != b"keep-alive":
        options = options_of(connection)
        kept, keep_alive = without(kept, options), keep_alive and b"close" not in options

    length = int(picked[b"content-length"]) if b"content-length" in picked else None
    body: Body
    if status < 200 or status in (204, 304) or method == b"HEAD":
        body = Counted(0)
    elif (coding := picked.get(b"transfer-encoding")) is not None:
        if length is not None or coding.strip().lower() != b"chunked":
            raise Malformed("its answer must have either a Content-Length or plain chunks")
        body = Chunked()
    else:
        body = UntilClosed() if length is None else Counted(length)
    return Response(status, kept, body, length, keep_alive)


def led_back(head: bytes, host: bytes) -> bytes:
    """A service that speaks HTTPS redirects to that scheme, which our port does not speak."""
    return re.sub(rb"(?i)(\r\nlocation:[ \t]*http)s(?=://%b(?:[/?#\r]|\Z))" % re.escape(host), rb"\1", head)
