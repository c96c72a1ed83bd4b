"""A site's pages: which there are, and whether one of them stands for all. No I/O: the disk is a `Lookup`."""

import re
from collections import deque
from collections.abc import Iterator

from actors.static.entries import File, Lookup
from actors.static.layout import NOT_FOUND_PAGE
from actors.static.limits import MAX_NAMES, SMALL_FILE
from actors.static.media import is_page

# Opening a folder costs as much as looking at this many names.
_FOLDER_COST = 10
# What hosts show in place of a page.
_STAND_INS = re.compile(r"\d\d[\dx]\.html")
_UNSEEN = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|noscript|template|title)\b.*?(?:</\1[^>]*+>?|\Z)|<[^>]*+>?",
    re.DOTALL | re.IGNORECASE,
)


def pages(site: Lookup) -> Iterator[str]:
    """The paths of HTML files, the nearest to the root first."""
    folders, left = deque([""]), MAX_NAMES
    while folders and left > 0:
        folder = folders.popleft()
        names = sorted(it.name for it in site.children(folder, left) or ())
        left -= len(names) + _FOLDER_COST
        yield from (folder + it for it in names if is_page(it))
        folders += (folder + it for it in names if it.endswith("/") and it != "node_modules/")


def is_single_page(site: Lookup, index: File) -> bool:
    """Whether a path without a file is a route of the index page, rather than a broken link.

    A `404.html` beside other pages says that it is not. But an app may have one for its host's sake, and
    pages for a login or for being offline; its index page gives it away.
    """
    not_found = site.find(NOT_FOUND_PAGE)
    if not isinstance(not_found, File):
        return True
    if index.size <= SMALL_FILE:
        html = site.read(index)
        if _is_shell(html) or (not_found.size == index.size and site.read(not_found) == html):
            return True
    return all(it == index.path or _STAND_INS.fullmatch(it) for it in pages(site))


def _is_shell(html: bytes) -> bool:
    """It has no text but what its scripts will draw."""
    return b"<script" in html.lower() and not _UNSEEN.sub(b"", html).removeprefix(b"\xef\xbb\xbf").strip()
