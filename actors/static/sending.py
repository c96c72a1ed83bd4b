"""The response that a file gives: its form, its validators, and the part that is asked for. No I/O."""

import zlib

from msgspec.structs import replace

from actors.static.conditions import accepts, failed_precondition, format_date, wanted_range
from actors.static.custom_headers import Custom, amended
from actors.static.entries import File, Lookup
from actors.static.media import CODINGS, media_type, packed_part
from actors.static.request import Request
from actors.static.response import ALWAYS, Response, describing, plain

VARY = b"Vary: Accept-Encoding\r\n"
# For an answer that depends on whether the request is a navigation.
VARY_BY_PURPOSE = b"Vary: Accept, Accept-Encoding\r\n"
_VARY_BY_LINK = b"Vary: Accept, Accept-Encoding, Sec-Fetch-Mode\r\n"


def send(request: Request, site: Lookup, source: File, custom: Custom, vary: bytes = VARY) -> Response:
    """Only a 200, 206 or 304 has its custom headers."""
    file, name, coding = source, source.path, b""
    if part := packed_part(name):
        vary = _VARY_BY_LINK
        if not request.follows_a_link:  # Whoever does wants the file.
            name, coding = part
    elif b"content-encoding" not in custom:
        file, coding = _smallest_form(request, site, source)

    current = site.validators(file)
    if custom or name != source.path:
        # A 304 cannot take a header out of a browser's copy, so other headers make another ETag.
        digest = zlib.crc32(b"".join((coding, *custom, *custom.values())))
        current = replace(current, etag=b'%s-%x"' % (current.etag[:-1], digest))
    headers = b"%s%sETag: %s\r\n" % (ALWAYS, vary, current.etag)
    not_modified = amended(headers, custom, of_a_file=False)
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
    headers += b"Last-Modified: %s\r\nAccept-Ranges: bytes\r\n" % format_date(current.modified)
    headers = amended(headers + describing(media_type(name), len(span)), custom, of_a_file=True)
    return Response(status, headers, b"", file, span, "", current.etag, not_modified)


def _smallest_form(request: Request, site: Lookup, source: File) -> tuple[File, bytes]:
    """A precompressed sibling and its coding, if the client takes one that is not older than the source."""
    if accepted := request.headers.get(b"accept-encoding"):
        for coding, suffix in CODINGS:
            sibling = site.beside(source, suffix)
            if sibling and sibling.mtime >= source.mtime and accepts(accepted, coding, b"*"):
                return sibling, coding
    return source, b""
