"""Keeps the answers for files, and sends them again while the disk would give the same answer.

The requests of a page load differ only in the target, the `Referer` and the conditions. We call the rest of
a head its *shape*. Each shape is parsed only once. After that, the shape and the path select an answer.
A `stat` of the file and of its *dependencies* (its folders and the rule files) proves that the answer is
still right. Requests that were waiting at the same time share the `stat` calls for the dependencies.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from actors.net.http import MAX_FIELDS
from actors.runtime.files import open_for_reading
from actors.static.hosts import AllowedHosts, is_loopback
from actors.static.request import Request, format_date
from actors.static.response import Answer, start_of_head
from actors.static.system import Dependencies, Version, unchanged, version_of

# For all sites together. This holds the small files of a large app several times.
CACHE_BYTES = 16 * 1024 * 1024
# Limits the harm from a disk with unreliable times, and from `mmap` writes, which may not update the times.
CACHE_SECONDS = 300.0

# These two match only what the parser would accept. Anything else stays in the shape, and so gets parsed.
_LINE = re.compile(rb'GET (/[!"$->@-~]*+)(?:\?[!"$-~]*+)? HTTP/1\.1(?=\r\n)')
_VARYING = re.compile(rb"\r\n(?:Referer: [ -~]*+|(If-(?:None-Match|Modified-Since): [ -~]*+))(?=\r\n[^ \t])")
_MAX_VARYING = 3
# A request with one of these headers may get something other than the whole file or a 304.
_UNCACHEABLE = frozenset({b"range", b"if-match", b"if-unmodified-since"})
# The bytes that Python spends on a record besides its texts. A character of a path takes up to four bytes.
_OVERHEAD = 500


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


class _Shape(msgspec.Struct, frozen=True, gc=False):
    # Everything that the answer depends on, besides the site and the path.
    variant: bytes
    keep_alive: bool
    # The request's host, if it is a Tailscale name. Each hit checks that the site is still published there.
    host: str | None


@dataclass(slots=True)
class _SharedCheck:
    dependencies: Dependencies
    checked_at: float | None = None


class Cache:
    """All sites share one cache, and so one size limit. The cache is emptied when it is full or old."""

    def __init__(self, hosts: AllowedHosts) -> None:
        self._hosts = hosts
        self._shapes: dict[bytes, _Shape] = {}
        self._checks: dict[Dependencies, _SharedCheck] = {}
        self._files: dict[tuple[object, bytes, bytes], tuple[_SharedCheck, CachedFile]] = {}
        self._size = 0
        self._emptied_at = 0.0
        self._update_date()

    def get(self, site: object, head: bytes, now: float) -> Answer | None:
        """`head` was waiting at the time `now`. It may be any bytes: only one whole, valid head matches."""
        line = _LINE.match(head)
        if line is None:
            return None
        if not 0.0 <= time.time() - self._second < 1.0:
            self._update_date()
        parts = _VARYING.split(head[line.end() :], _MAX_VARYING)
        try:
            shape = self._shapes[b"".join(parts[::2])]
            check, file = self._files[site, shape.variant, line[1]]
            if shape.host is not None and not self._hosts.allows(shape.host, may_postpone=True):
                return None
            if check.checked_at != now:
                if not unchanged(check.dependencies):
                    return None
                check.checked_at = now
            conditions = parts[1::2]
            if file.condition in conditions:
                data = self._not_modified + file.not_modified
            elif any(conditions) or not file.whole:
                return None
            elif file.is_large:
                return _open_large_file(self._ok + file.whole, shape.keep_alive, file)
            else:
                data = self._ok + file.whole
            return Answer(data, shape.keep_alive) if version_of(file.location) == file.version else None
        except (KeyError, OSError):
            return None

    def put(self, site: object, head: bytes, request: Request, file: CachedFile, needs: Dependencies) -> None:
        line = _LINE.match(head)
        if line is None or request.has_body:
            return
        if self._size > CACHE_BYTES:
            self._empty()
        rest = b"".join(_VARYING.split(head[line.end() :], _MAX_VARYING)[::2])
        if (shape := self._shapes.get(rest)) is None:
            self._size += 2 * len(rest) + _OVERHEAD
            codings = request.headers.get(b"accept-encoding", b"")
            variant = b"%d%d%d%s" % (request.keep_alive, request.navigates, request.follows_a_link, codings)
            shape = _Shape(variant, request.keep_alive, None if is_loopback(request.host) else request.host)
            if _is_cacheable(rest, request):
                self._shapes[rest] = shape
        if (check := self._checks.get(needs)) is None:
            self._size += sum(4 * len(location) + _OVERHEAD for location, _ in needs)
            check = self._checks[needs] = _SharedCheck(needs)
        self._size += len(line[1]) + 4 * len(file.location) + len(file.not_modified) + len(file.whole)
        self._size += 2 * _OVERHEAD
        self._files[site, shape.variant, line[1]] = check, file

    def _empty(self) -> None:
        self._shapes, self._checks, self._files, self._size, self._emptied_at = {}, {}, {}, 0, self._second

    def _update_date(self) -> None:
        second = int(time.time())
        date, self._second = format_date(second), float(second)
        self._ok, self._not_modified = start_of_head(200, date), start_of_head(304, date)
        if not 0.0 <= self._second - self._emptied_at < CACHE_SECONDS:
            self._empty()


def _open_large_file(head: bytes, keep_alive: bool, file: CachedFile) -> Answer | None:
    descriptor = open_for_reading(file.location)
    with suppress(OSError):
        if (version := version_of(descriptor)) == file.version:
            return Answer(head, keep_alive, True, descriptor, range(version[1]))
    os.close(descriptor)
    return None


def _is_cacheable(shape: bytes, request: Request) -> bool:
    return (
        _UNCACHEABLE.isdisjoint(request.headers)
        # A forced reload reads the disk. That is the user's remedy for a disk with unreliable times.
        and b"no-cache" not in request.headers.get(b"cache-control", b"")
        # A condition in another spelling has not been cut out of the shape.
        and b"\nif-" not in shape.lower()
        and shape.count(b"\n") + _MAX_VARYING <= MAX_FIELDS
    )
