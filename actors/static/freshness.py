"""Validators that never match other content, although file times are coarse. No I/O."""

from actors.static.conditions import Validators
from actors.static.entries import File, Version

SECOND = 1_000_000_000
# File times come from a clock that ticks every 1 to 16 ms. Within a tick a file can change unseen.
TICK = 20_000_000
# FAT, HFS+ and some network disks count in hundredths, in seconds, or in twos.
COARSE_TICK = 2 * SECOND
# Files that were asked for in the very second of their change: several rebuilds of a large app.
MAX_REMEMBERED = 4096


def is_settled(version: Version, now: int) -> bool:
    """Whether any further change is sure to show in the version."""
    _, _, mtime, ctime = version
    tick = TICK if ctime % (SECOND // 100) else COARSE_TICK
    return abs(now - mtime) > tick and abs(now - ctime) > tick


class Issuer:
    """Gives out one site's validators."""

    def __init__(self) -> None:
        # For a path and a second, the first version that was given that date while it could still recur.
        self._first: dict[tuple[str, int], Version | None] = {}

    def validators(self, file: File, now: int) -> Validators:
        version = file.version if is_settled(file.version, now) else None
        # The ETag of a file that has not settled is good for this response alone.
        etag = b'"%x-%x-%x-%x"' % (version or (file.inode, file.size, now, 0))
        # With the ctime, because `cp -p`, `rsync` and reproducible builds keep the mtime of changed files.
        changed = max(file.ctime, file.mtime if file.mtime <= now else 0, 0)
        second = min(changed, now) // SECOND

        key = file.path, second
        if now - changed < SECOND + COARSE_TICK:
            self._first.setdefault(key, version)
            if len(self._first) > MAX_REMEMBERED:
                del self._first[next(iter(self._first))]
        return Validators(etag, second, version is not None and self._first.get(key, version) == version)
