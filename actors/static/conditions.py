"""What a request's headers ask of a file: preconditions, a range, a coding (RFC 9110 §12-14). No I/O."""

import re
from functools import lru_cache
from wsgiref.handlers import format_date_time

import msgspec

Headers = dict[bytes, bytes]

_TAG = re.compile(rb'(?:W/)?"[^"]*"')
_RANGE = re.compile(rb"bytes=[ \t,]*(\d*)-(\d*)[ \t,]*", re.IGNORECASE)
_REFUSED = re.compile(rb";\s*q=0(?:\.0*)?\s*(?:;|$)")
# More digits than any file's size has. Python refuses to convert very long numbers.
_MAX_DIGITS = 20


class Validators(msgspec.Struct, frozen=True):
    etag: bytes
    modified: int
    # False if other content had the same date, which is then no proof that a client's copy is current.
    date_is_strong: bool = True


def failed_precondition(headers: Headers, current: Validators) -> int | None:
    """412, 304, or None to go ahead, in the order of RFC 9110 §13.2.2."""
    if (tags := headers.get(b"if-match")) is not None:
        if tags != b"*" and current.etag not in _TAG.findall(tags):
            return 412
    elif (date := headers.get(b"if-unmodified-since")) is not None:
        limit = parse_date(date)
        if limit is not None and current.modified >= limit and not _is_date(date, current):
            return 412

    if (tags := headers.get(b"if-none-match")) is not None:
        if tags == b"*" or current.etag in _TAG.findall(tags.replace(b'W/"', b'"')):
            return 304
    # Only the very date counts (§13.1.3 allows that): a folder swapped for an older one goes back in time.
    elif (date := headers.get(b"if-modified-since")) is not None and _is_date(date, current):
        return 304
    return None


def wanted_range(headers: Headers, current: Validators, size: int) -> range | None:
    """The bytes to send, empty if the file has none of them, or None for the whole file.

    A server may ignore `Range`, and we do if it is malformed or asks for several parts.
    """
    if b"range" not in headers or not (bounds := _RANGE.fullmatch(headers[b"range"])):
        return None
    condition = headers.get(b"if-range", current.etag)
    if condition != current.etag and not _is_date(condition, current):
        return None
    match _number(bounds[1]), _number(bounds[2]):
        case int(first), None:
            return range(first, size)
        case int(first), int(last) if first <= last:
            return range(first, min(last + 1, size))
        case None, int(count) if size or not count:
            return range(max(size - count, 0), size)
        case _:
            return None


@lru_cache(maxsize=16)
def accepts(header: bytes, choice: bytes, wildcard: bytes | None = None) -> bool:
    """Whether an `Accept` or `Accept-Encoding` header lists `choice` with a weight above zero."""
    items = {item.partition(b";")[0].strip(): item for item in header.lower().split(b",")}
    item = items.get(choice) or (items.get(wildcard) if wildcard else None)
    return item is not None and not _REFUSED.search(item)


@lru_cache(maxsize=64)
def format_date(seconds: int) -> bytes:
    return format_date_time(seconds).encode()


def parse_date(value: bytes) -> int | None:
    """Seconds since the epoch, from any of the three formats of RFC 9110 §5.6.7."""
    # Slow to import, and browsers never get here: their ETag takes precedence.
    from calendar import timegm
    from email.utils import parsedate

    try:
        fields = parsedate(value.decode("latin-1"))
        return None if fields is None else timegm(fields)
    except (ValueError, OverflowError):
        return None


def _is_date(value: bytes, current: Validators) -> bool:
    if not current.date_is_strong or b'"' in value:
        return False
    return value == format_date(current.modified) or parse_date(value) == current.modified


def _number(digits: bytes) -> int | None:
    return int(digits.lstrip(b"0")[:_MAX_DIGITS] or b"0") if digits else None
