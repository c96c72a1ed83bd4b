"""Files' answers, given again for as long as the disk would give the same.

A page load hardly ever repeats a request, but its requests differ only in the target, the `Referer` and the
conditions. What is left of a head without those is its *shape*. A shape is parsed once; after that, the
shape and the path select an answer, and a `stat` of the file and of each witness shows that it is still
right. Requests that were waiting together share the `stat`s of the witnesses.
"""

import os
import re
import time
from contextlib import suppress

import msgspec

from actors.runtime.files import open_for_reading
from actors.static.conditions import format_date
from actors.static.entries import Version, Witnesses
from actors.static.hosts import Hosts, is_loopback
from actors.static.limits import CACHE_BYTES, CACHE_SECONDS, MAX_FIELDS
from actors.static.request import Request
from actors.static.response import Answer, start_of_head
from actors.static.system import unchanged, version_of

# These two match only what the parser would take. Anything else stays in the shape, and so is parsed.
_LINE = re.compile(rb'GET (/[!"$->@-~]*+)(?:\?[!"$-~]*+)? HTTP/1\.1(?=\r\n)')
_VARYING = re.compile(rb"\r\n(?:Referer: [ -~]*+|(If-(?:None-Match|Modified-Since): [ -~]*+))(?=\r\n[^ \t])")
_MAX_VARYING = 3
# A request with one of these may get something other than the whole file or a 304.
_UNUSUAL = frozenset({b"range", b"if-match", b"if-unmodified-since"})
# What Python spends on a record, beside the bytes of its texts. A character of a path takes up to four.
_OVERHEAD = 500


class Kept(msgspec.Struct, frozen=True, gc=False):
    """A file, and its two answers from after their `Date`."""

    location: str
    version: Version
    # The line of a request whose client has this very version.
    condition: bytes
    not_modified: bytes
    # Empty if only the 304 has been made. A large file follows it from the disk.
    whole: bytes
    is_large: bool


class _Shape(msgspec.Struct, frozen=True, gc=False):
    # All that a file's answer depends on, beside the site and the path.
    variant: bytes
    keep_alive: bool
    # Only if it is not loopback's: such a name is allowed for as long as it is published.
    host: str | None


class _Way:
    """The folders and rule files that have led to some files."""

    __slots__ = ("checked_at", "witnesses")

    def __init__(self, witnesses: Witnesses) -> None:
        self.witnesses = witnesses
        self.checked_at: float | None = None


class Cache:
    """One for all sites, so that they share one bound. When it is full or old, it starts anew."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._shapes: dict[bytes, _Shape] = {}
        self._ways: dict[Witnesses, _Way] = {}
        self._kept: dict[tuple[object, bytes, bytes], tuple[_Way, Kept]] = {}
        self._size = 0
        self._begun = 0.0
        self._tick()

    def get(self, site: object, head: bytes, now: float) -> Answer | None:
        """`head` was waiting at `now`. It may be any bytes: only one whole, well-formed head is answered."""
        line = _LINE.match(head)
        if line is None:
            return None
        if not 0.0 <= time.time() - self._second < 1.0:
            self._tick()
        parts = _VARYING.split(head[line.end() :], _MAX_VARYING)
        try:
            shape = self._shapes[b"".join(parts[::2])]
            way, kept = self._kept[site, shape.variant, line[1]]
            if shape.host is not None and not self._hosts.allows(shape.host, insist=False):
                return None
            if way.checked_at != now:
                if not unchanged(way.witnesses):
                    return None
                way.checked_at = now
            conditions = parts[1::2]
            if kept.condition in conditions:
                data = self._not_modified + kept.not_modified
            elif any(conditions) or not kept.whole:
                return None
            elif kept.is_large:
                return _from_the_disk(self._ok + kept.whole, shape.keep_alive, kept)
            else:
                data = self._ok + kept.whole
            return Answer(data, shape.keep_alive) if version_of(kept.location) == kept.version else None
        except (KeyError, OSError):
            return None

    def put(self, site: object, head: bytes, request: Request, kept: Kept, witnesses: Witnesses) -> None:
        line = _LINE.match(head)
        if line is None or request.has_body:
            return
        if self._size > CACHE_BYTES:
            self._clear()
        rest = b"".join(_VARYING.split(head[line.end() :], _MAX_VARYING)[::2])
        if (shape := self._shapes.get(rest)) is None:
            self._size += 2 * len(rest) + _OVERHEAD
            codings = request.headers.get(b"accept-encoding", b"")
            variant = b"%d%d%s" % (request.keep_alive, request.follows_a_link, codings)
            shape = _Shape(variant, request.keep_alive, None if is_loopback(request.host) else request.host)
            if _is_ordinary(rest, request):
                self._shapes[rest] = shape
        if (way := self._ways.get(witnesses)) is None:
            self._size += sum(4 * len(location) + _OVERHEAD for location, _ in witnesses)
            way = self._ways[witnesses] = _Way(witnesses)
        self._size += len(line[1]) + 4 * len(kept.location) + len(kept.not_modified) + len(kept.whole)
        self._size += 2 * _OVERHEAD
        self._kept[site, shape.variant, line[1]] = way, kept

    def _clear(self) -> None:
        self._shapes, self._ways, self._kept, self._size, self._begun = {}, {}, {}, 0, self._second

    def _tick(self) -> None:
        second = int(time.time())
        date, self._second = format_date(second), float(second)
        self._ok, self._not_modified = start_of_head(200, date), start_of_head(304, date)
        if not 0.0 <= self._second - self._begun < CACHE_SECONDS:
            self._clear()


def _from_the_disk(head: bytes, keep_alive: bool, kept: Kept) -> Answer | None:
    descriptor = open_for_reading(kept.location)
    with suppress(OSError):
        if (version := version_of(descriptor)) == kept.version:
            return Answer(head, keep_alive, True, descriptor, range(version[1]))
    os.close(descriptor)
    return None


def _is_ordinary(shape: bytes, request: Request) -> bool:
    return (
        _UNUSUAL.isdisjoint(request.headers)
        # A forced reload goes to the disk, which is the remedy where a disk's times lie.
        and b"no-cache" not in request.headers.get(b"cache-control", b"")
        # A condition that is spelled otherwise has not been cut out.
        and b"\nif-" not in shape.lower()
        and shape.count(b"\n") + _MAX_VARYING <= MAX_FIELDS
    )
