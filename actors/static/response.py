"""Builds responses. For a file that means choosing its coding, its validators and its range."""

import zlib
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from actors.static.charsets import DECLARING_TYPES, SAMPLE_BYTES, with_declared_charset
from actors.static.disk import File, Lookup
from actors.static.media import CODINGS, HTML, MAY_BE_TEXT, compressed_build_file, media_type
from actors.static.request import Request, accepts, failed_precondition, format_date, wanted_range
from actors.static.rule_files import CustomHeaders, with_custom_headers
from actors.static.system import Version

# Up to this size, one write from memory is cheaper than opening the file again for `sendfile`.
SMALL_FILE = 32 * 1024
# With `no-cache`, a browser asks again every time. It does not even remember a 301 redirect.
COMMON_HEADERS = b"Cache-Control: no-cache\r\nX-Content-Type-Options: nosniff\r\n"
VARY = b"Vary: Accept-Encoding\r\n"
# For a response that depends on whether the request is a navigation.
VARY_BY_NAVIGATION = b"Vary: Accept, Accept-Encoding\r\n"
_VARY_BY_LINK = b"Vary: Accept, Accept-Encoding, Sec-Fetch-Mode\r\n"

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Response(msgspec.Struct, frozen=True):
    status: int
    # Whole lines, each with its line end.
    headers: bytes
    # The body is either `text` or a `span` of a `file`.
    text: bytes = b""
    file: File | None = None
    span: range = range(0)
    # Only for the log: why the request failed, or why it got another file than it asked for.
    reason: str = ""
    # Only in the 200, 206 or 304 of a file: its ETag, and the headers of its 304.
    etag: bytes = b""
    not_modified: bytes = b""


class Answer(msgspec.Struct, frozen=True, gc=False):
    """A response that is ready to send: `data`, then `span` of a file. The connection closes the file."""

    data: bytes
    keep_alive: bool
    # Whether the client may still be sending when the answer ends.
    linger: bool = False
    descriptor: int | None = None
    span: range = range(0)
    # Whether all of it is in `data`, and has just been read from the disk.
    was_read: bool = False


class CachedFile(msgspec.Struct, frozen=True, gc=False):
    """A file and its two answers. Each answer begins after its `Date` header."""

    location: str
    version: Version
    # The `If-None-Match` line of a client that has this version.
    condition: bytes
    not_modified: bytes
    # Empty if only the 304 is known. For a large file this is only the head, and the body comes from disk.
    whole: bytes
    is_large: bool


def content_headers(content_type: bytes, length: int) -> bytes:
    return b"Content-Type: %s\r\nContent-Length: %d\r\n" % (content_type, length)


def revalidation_headers(vary: bytes, etag: bytes) -> bytes:
    """The headers of a file's 304. Its 200 begins with them too."""
    return b"%s%sETag: %s\r\n" % (COMMON_HEADERS, vary, etag)


def body_headers(modified: int, content_type: bytes, length: int) -> bytes:
    lines = b"Last-Modified: %s\r\nAccept-Ranges: bytes\r\nContent-Type: %s\r\nContent-Length: %d\r\n"
    return lines % (format_date(modified), content_type, length)


def etag_for(etag: bytes, coding: bytes, custom: CustomHeaders) -> bytes:
    """A 304 cannot remove a header from the browser's copy, so different headers need a different ETag."""
    return b'%s-%x"' % (etag[:-1], zlib.crc32(b"".join((coding, *custom, *custom.values()))))


def type_of(file: File) -> bytes:
    by_name = media_type(file.path)
    return with_declared_charset(by_name, file.read(SAMPLE_BYTES)) if by_name in DECLARING_TYPES else by_name


def html(status: int, page: bytes, headers: bytes = b"", reason: str = "") -> Response:
    return Response(status, COMMON_HEADERS + headers + content_headers(HTML, len(page)), page, reason=reason)


def plain(status: int, text: str, headers: bytes = b"", reason: str = "") -> Response:
    body = text.encode()
    if status == 405:
        headers += b"Allow: GET, HEAD\r\n"
    headers += content_headers(b"text/plain; charset=utf-8", len(body))
    return Response(status, COMMON_HEADERS + headers, body, reason=reason)


def redirect(status: int, location: bytes) -> Response:
    return plain(status, "see the Location header", b"Location: %s\r\n" % location)


def file_response(
    request: Request, lookup: Lookup, source: File, custom: CustomHeaders, vary: bytes = VARY
) -> Response:
    """A 200, 206 or 304 comes with its custom headers. The caller adds them to an error."""
    file, name, coding = source, source.path, b""
    if media_type(name) in MAY_BE_TEXT:
        vary = VARY_BY_NAVIGATION
    if compressed := compressed_build_file(name):
        vary = _VARY_BY_LINK
        if not request.follows_a_link:  # A person who follows a link wants the compressed file itself.
            name, coding = compressed
    elif b"content-encoding" not in custom:
        file, coding = _smallest_form(request, lookup, source)

    current = lookup.validators(file)
    if custom or name != source.path:
        current = replace(current, etag=etag_for(current.etag, coding, custom))
    headers = revalidation_headers(vary, current.etag)
    not_modified = with_custom_headers(headers, custom, has_file=False)
    match failed_precondition(request.headers, current):
        case 304:
            return Response(304, not_modified, file=file, etag=current.etag, not_modified=not_modified)
        case 412:
            return plain(412, "the file has changed")

    status, span = 200, range(file.size)
    wanted = wanted_range(request.headers, current, file.size) if request.method == b"GET" else None
    if wanted is not None:
        if not wanted:
            return plain(416, "the range is outside the file", b"Content-Range: bytes */%d\r\n" % file.size)
        status, span = 206, wanted
        headers += b"Content-Range: bytes %d-%d/%d\r\n" % (span[0], span[-1], file.size)
    if coding:
        headers += b"Content-Encoding: %s\r\n" % coding
    content_type = type_of(source) if name == source.path else media_type(name)
    headers = with_custom_headers(
        headers + body_headers(current.modified, content_type, len(span)), custom, True
    )
    return Response(status, headers, b"", file, span, "", current.etag, not_modified)


def _smallest_form(request: Request, lookup: Lookup, source: File) -> tuple[File, bytes]:
    """Pick a compressed copy and its coding, if the client accepts it and the original is not newer."""
    if accepted := request.headers.get(b"accept-encoding"):
        for coding, suffix in CODINGS:
            sibling = lookup.sibling(source, suffix)
            if sibling and not sibling.is_older_than(source) and accepts(accepted, coding, b"*"):
                return sibling, coding
    return source, b""


def start_of_head(status: int, date: bytes) -> bytes:
    return b"HTTP/1.1 %d %s\r\nDate: %s\r\n" % (status, _PHRASES[status], date)


def end_of_head(request: Request) -> bytes:
    if request.keep_alive:
        return b"Connection: keep-alive\r\n\r\n" if request.http10 else b"\r\n"
    return b"Connection: close\r\n\r\n"


def render(response: Response, request: Request, second: int) -> bytes:
    """The bytes of a response, without the content of its file."""
    head = start_of_head(response.status, format_date(second)) + response.headers + end_of_head(request)
    return head if request.method == b"HEAD" else head + response.text
