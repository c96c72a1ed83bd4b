"""Keeps the answers for files, and sends them again while the disk would give the same answer.

The requests of a page load differ only in the target, the `Referer` and the conditions. We call the rest of
a head its *shape*. Each shape is parsed only once. After that, the shape and the path select an answer.
A `stat` of the file and of its *dependencies* (its folders and the rule files) proves that the answer is
still right. Requests that were waiting at the same time share the `stat` calls for the dependencies.

A request of a known shape for a file that is not kept goes to `new_files`, whose folders we keep too.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from actors.net.http import MAX_FIELDS
from actors.runtime.files import open_for_reading
from actors.static import paths
from actors.static.hosts import AllowedHosts, is_loopback
from actors.static.new_files import NewFiles, SiteFolder
from actors.static.request import Request, format_date
from actors.static.response import Answer, CachedFile, end_of_head, start_of_head
from actors.static.system import Dependencies, Version, unchanged, version_of

# For all sites together. This holds the small files of a large app several times.
CACHE_BYTES = 16 * 1024 * 1024
# Limits the harm from a disk with unreliable times, and from `mmap` writes, which may not update the times.
CACHE_SECONDS = 300.0

# These two match only what the parser would accept. Anything else stays in the shape, and so gets parsed.
_LINE = re.compile(rb'GET (/[!"$->@-~]*+)(?:\?[!"$-~]*+)? HTTP/1\.1(?=\r\n)')
_VARYING = re.compile(rb"\r\n(?:Referer: [ -~]*+|(If-(?:None-Match|Modified-Since): [ -~]*+))(?=\r\n[^ \t])")
_MAX_VARYING = 3
# The conditions of a browser that has some version of the file. Beside an ETag, the date does not count.
_ONE_ETAG = re.compile(rb'If-None-Match: "[0-9a-f-]*+"(?:\nIf-Modified-Since: .*+)?')
# A request with one of these headers may get something other than the whole file or a 304.
_UNCACHEABLE = frozenset({b"range", b"if-match", b"if-unmodified-since"})
# The bytes that Python spends on a record besides its texts. A character of a path takes up to four bytes.
_OVERHEAD = 500
# The same for a name in a folder.
_NAME_OVERHEAD = 150

# The site, the variant of the shape, and the path as the client sent it.
_FileKey = tuple[object, bytes, bytes]


class _Shape(msgspec.Struct, frozen=True, gc=False):
    # Everything that the answer depends on, besides the site and the path.
    variant: bytes
    keep_alive: bool
    end_of_head: bytes
    navigates: bool
    # A forced reload reads the file again. That is the user's remedy for a disk with unreliable times.
    is_forced: bool
    # The request's host, if it is a Tailscale name. Each hit checks that the site is still published there.
    host: str | None


@dataclass(slots=True)
class _SharedCheck:
    dependencies: Dependencies
    checked_at: float | None = None


class _KnownFolder(msgspec.Struct, frozen=True, gc=False):
    folder: SiteFolder
    check: _SharedCheck
    # The names that have been read once.
    requested: set[str]


class Cache:
    """All sites share one cache, and so one size limit. The cache is emptied when it is full or old."""

    def __init__(self, hosts: AllowedHosts) -> None:
        self._hosts = hosts
        self._shapes: dict[bytes, _Shape] = {}
        self._checks: dict[Dependencies, _SharedCheck] = {}
        self._folders: dict[tuple[object, str], _KnownFolder] = {}
        self._files: dict[_FileKey, tuple[_SharedCheck, CachedFile]] = {}
        # The versions that the disk has given for the requests that were waiting at one time.
        self._versions: dict[str, Version] = {}
        self._versions_at: float | None = None
        self._size = 0
        self._emptied_at = 0.0
        self._update_date()

    def get(self, site: NewFiles, head: bytes, now: float) -> Answer | None:
        """`head` was waiting at the time `now`. It may be any bytes: only one whole, valid head matches."""
        line = _LINE.match(head)
        if line is None:
            return None
        if not 0.0 <= time.time() - self._second < 1.0:
            self._update_date()
        parts = _VARYING.split(head[line.end() :], _MAX_VARYING)
        shape = self._shapes.get(b"".join(parts[::2]))
        if shape is None:
            return None
        if shape.host is not None and not self._hosts.allows(shape.host, may_postpone=True):
            return None
        conditions, key = parts[1::2], (site.key, shape.variant, line[1])
        try:
            if (known := self._files.get(key)) and not shape.is_forced:
                check, file = known
                is_valid = check.checked_at == now or self._verify(check, now)
                answer = self._answer(file, shape, conditions) if is_valid else None
                # A large file was checked when it was opened.
                if answer and (answer.descriptor is not None or version_of(file.location) == file.version):
                    return answer
            new_file = None if shape.navigates else self._read(site, key, shape, now)
            return self._answer(new_file, shape, conditions, was_read=True) if new_file else None
        except OSError:
            return None

    def put(
        self, site: NewFiles, head: bytes, request: Request, file: CachedFile, needs: Dependencies
    ) -> None:
        line = _LINE.match(head)
        if line is None or request.has_body:
            return
        if self._size > CACHE_BYTES:
            self._empty()
        rest = b"".join(_VARYING.split(head[line.end() :], _MAX_VARYING)[::2])
        if (shape := self._shapes.get(rest)) is None:
            self._size += 2 * len(rest) + _OVERHEAD
            shape = _shape_of(request)
            if _is_cacheable(rest, request):
                self._shapes[rest] = shape
        self._keep((site.key, shape.variant, line[1]), self._shared_check(needs), file)

    def _answer(
        self, file: CachedFile, shape: _Shape, conditions: list[bytes], was_read: bool = False
    ) -> Answer | None:
        if file.condition in conditions:
            return Answer(self._not_modified + file.not_modified, shape.keep_alive, was_read=was_read)
        if not file.whole:
            return None
        if any(conditions) and not _ONE_ETAG.fullmatch(b"\n".join(filter(None, conditions))):
            return None
        if file.is_large:
            return _open_large_file(self._ok + file.whole, shape.keep_alive, file)
        return Answer(self._ok + file.whole, shape.keep_alive, was_read=was_read)

    def _read(self, site: NewFiles, key: _FileKey, shape: _Shape, now: float) -> CachedFile | None:
        """Read a file the short way. Many files are requested only once, so keep it only the second time."""
        if self._size > CACHE_BYTES:
            self._empty()
            return None  # The long way records the shape again.
        if not (path := paths.decode(key[2])):
            return None
        name = path.rpartition("/")[2]
        url_folder = path.removesuffix(name)
        known = self._folders.get((site.key, url_folder))
        if known is None or not (known.check.checked_at == now or self._verify(known.check, now)):
            known = self._find_folder(site, url_folder, now)
        if known is None:
            return None
        if file := site.read(known.folder, path, name, shape.end_of_head):
            if name in known.requested or shape.is_forced:
                self._keep(key, known.check, file)
            else:
                known.requested.add(name)
                self._size += 4 * len(name) + _NAME_OVERHEAD
        return file

    def _find_folder(self, site: NewFiles, url_folder: str, now: float) -> _KnownFolder | None:
        if (found := site.find_folder(url_folder, self._known_versions(now))) is None:
            return None
        folder, needs = found
        known = self._folders[site.key, url_folder] = _KnownFolder(folder, self._shared_check(needs), set())
        known.check.checked_at = now
        self._size += 4 * (len(url_folder) + 3 * len(folder.files.real_location)) + 2 * _OVERHEAD
        self._size += 4 * sum(map(len, folder.files.inodes)) + _NAME_OVERHEAD * len(folder.files.inodes)
        return known

    def _keep(self, key: _FileKey, check: _SharedCheck, file: CachedFile) -> None:
        texts = len(key[2]) + 4 * len(file.location) + len(file.not_modified) + len(file.whole)
        self._size += texts + 2 * _OVERHEAD
        self._files[key] = check, file

    def _shared_check(self, needs: Dependencies) -> _SharedCheck:
        if (check := self._checks.get(needs)) is None:
            self._size += sum(4 * len(location) + _OVERHEAD for location, _ in needs)
            check = self._checks[needs] = _SharedCheck(needs)
        return check

    def _verify(self, check: _SharedCheck, now: float) -> bool:
        if not unchanged(check.dependencies, self._known_versions(now)):
            return False
        check.checked_at = now
        return True

    def _known_versions(self, now: float) -> dict[str, Version]:
        if now != self._versions_at:
            self._versions, self._versions_at = {}, now
        return self._versions

    def _empty(self) -> None:
        self._shapes, self._checks, self._folders, self._files = {}, {}, {}, {}
        self._size, self._emptied_at = 0, self._second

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


def _shape_of(request: Request) -> _Shape:
    codings = request.headers.get(b"accept-encoding", b"")
    variant = b"%d%d%d%s" % (request.keep_alive, request.navigates, request.follows_a_link, codings)
    is_forced = b"no-cache" in request.headers.get(b"cache-control", b"")
    host = None if is_loopback(request.host) else request.host
    return _Shape(variant, request.keep_alive, end_of_head(request), request.navigates, is_forced, host)


def _is_cacheable(shape: bytes, request: Request) -> bool:
    return (
        _UNCACHEABLE.isdisjoint(request.headers)
        # A condition in another spelling has not been cut out of the shape.
        and b"\nif-" not in shape.lower()
        and shape.count(b"\n") + _MAX_VARYING <= MAX_FIELDS
    )
