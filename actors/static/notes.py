"""What the reply about a site should say of its files."""

import time
from contextlib import closing, suppress
from itertools import islice

from actors.static.disk import Visit, as_root
from actors.static.entries import File
from actors.static.freshness import Issuer
from actors.static.messages import ENTRY_MISNAMED, ENTRY_MISSING
from actors.static.pages import pages
from actors.static.paths import readable

MAX_NAMED = 8


def entry_notes(directory: str, entry: str) -> tuple[str, ...]:
    """For an `entry` that names no file."""
    if entry:
        with suppress(OSError), closing(Visit(as_root(directory), Issuer(), time.time_ns(), True)) as site:
            if not isinstance(site.find(entry), File):
                return (_missing(entry, site),)
    return ()


def _missing(entry: str, site: Visit) -> str:
    if not (found := list(islice(pages(site), MAX_NAMED + 1))):
        return f"{ENTRY_MISSING(entry=entry)}; it has no HTML file"
    files = ", ".join(map(readable, found[:MAX_NAMED])) + ", …" * (len(found) > MAX_NAMED)
    return ENTRY_MISNAMED(entry=entry, files=files)
