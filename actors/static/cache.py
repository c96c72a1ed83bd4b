"""Files' answers, given again for as long as the disk would give the same.

A page load hardly ever repeats a request, but its requests differ only in the target, the `Referer` and the
conditions. What is left of a head without those is its *shape*. A shape is parsed once; after that, the
shape and the path select an answer, and a `stat` for each witness shows that it is still right.
"""

import re
import time

import msgspec

from actors.static.conditions import format_date
from actors.static.entries import Witnesses
from actors.static.hosts import Hosts, is_loopback
from actors.static.limits import CACHE_BYTES, CACHE_SECONDS, MAX_FIELDS
from actors.static.request import Request
from actors.static.response import Answer, Extent, start_of_head
from actors.static.system import unchanged

# These two match only what the parser would take. Anything else stays in the shape, and so is parsed.
_LINE = re.compile(rb'GET (/[!"$->@-~]*+)(?:\?[!"$-~]*+)? HTTP/1\.1(?=\r\n)')
_VARYING = re.compile(rb"\r\n(?:Referer: [ -~]*+|(If-(?:None-Match|Modified-Since): [ -~]*+))(?=\r\n[^ \t])")
_MAX_VARYING = 3
# A request with one of these may get something other than the whole file or a 304.
_UNUSUAL = frozenset({b"range", b"if-match", b"if-unmodified-since"})
# What Python spends on an entry and on a witness, beside their bytes.
_OVERHEAD, _WITNESS_OVERHEAD = 512, 400


class Kept(msgspec.Struct, frozen=True, gc=False):
    """A file's two answers, each from after its `Date`. `whole` is empty if only the 304 has been made."""

    etag: bytes
    not_modified: bytes
    whole: bytes
    extent: Extent | None
    witnesses: Witnesses


class _Shape(msgspec.Struct, frozen=True, gc=False):
    # All that a file's answer depends on, beside the path.
    variant: bytes
    keep_alive: bool
    # Only if it is not loopback's: such a name is allowed for as long as it is published.
    host: str | None


class Cache:
    """One for all sites, so that they share one bound. When it is full or old, it starts anew."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._shapes: dict[bytes, _Shape] = {}
        self._kept: dict[tuple[object, bytes, bytes], tuple[bytes, Kept]] = {}
        self._size = 0
        self._begun = self._second = 0.0
        self._ok = self._not_modified = b""
        self._tick()

    def get(self, site: object, head: bytes) -> Answer | None:
        """`head` may be any bytes: only one whole, well-formed head is answered."""
        line = _LINE.match(head)
        if line is None:
            return None
        parts = _VARYING.split(head[line.end() :], _MAX_VARYING)
        if not 0.0 <= time.time() - self._second < 1.0:
            self._tick()
        try:
            shape = self._shapes[b"".join(parts[::2])]
            condition, kept = self._kept[site, shape.variant, line[1]]
        except KeyError:
            return None
        if not unchanged(kept.witnesses) or not (shape.host is None or self._hosts.allows(shape.host, False)):
            return None
        conditions = parts[1::2]
        if condition in conditions:
            return Answer(self._not_modified + kept.not_modified, shape.keep_alive)
        if any(conditions) or not kept.whole:
            return None
        return Answer(self._ok + kept.whole, shape.keep_alive, kept.extent is not None, kept.extent)

    def put(self, site: object, head: bytes, request: Request, kept: Kept) -> None:
        line = _LINE.match(head)
        if line is None or request.has_body:
            return
        codings = request.headers.get(b"accept-encoding", b"")
        variant = b"%d%d%s" % (request.keep_alive, request.navigates, codings)
        size = 2 * (len(head) + len(kept.etag) + _OVERHEAD) + len(kept.not_modified) + len(kept.whole)
        # A location takes up to four bytes a character.
        self._make_room(size + sum(4 * len(location) + _WITNESS_OVERHEAD for location, _ in kept.witnesses))
        self._kept[site, variant, line[1]] = b"If-None-Match: " + kept.etag, kept

        shape = b"".join(_VARYING.split(head[line.end() :], _MAX_VARYING)[::2])
        if shape not in self._shapes and _is_ordinary(shape, request):
            host = None if is_loopback(request.host) else request.host
            self._shapes[shape] = _Shape(variant, request.keep_alive, host)

    def _make_room(self, size: int) -> None:
        if self._size + size > CACHE_BYTES:
            self._clear()
        self._size += size

    def _clear(self) -> None:
        self._shapes, self._kept, self._size, self._begun = {}, {}, 0, self._second

    def _tick(self) -> None:
        second = int(time.time())
        date, self._second = format_date(second), float(second)
        self._ok, self._not_modified = start_of_head(200, date), start_of_head(304, date)
        if not 0.0 <= self._second - self._begun < CACHE_SECONDS:
            self._clear()


def _is_ordinary(shape: bytes, request: Request) -> bool:
    return (
        _UNUSUAL.isdisjoint(request.headers)
        # A forced reload goes to the disk, which is the remedy where a disk's times lie.
        and b"no-cache" not in request.headers.get(b"cache-control", b"")
        # A condition that is spelled otherwise has not been cut out.
        and b"\nif-" not in shape.lower()
        and shape.count(b"\n") + _MAX_VARYING <= MAX_FIELDS
    )
