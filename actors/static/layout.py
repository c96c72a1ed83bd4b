"""Which file a path names, in the layouts that builds write. No I/O: the disk is a `Lookup`."""

from itertools import accumulate

import msgspec

from actors.static import paths
from actors.static.entries import Barred, File, Folder, Lookup
from actors.static.media import UNKNOWN, media_type

INDEX = "index.html"
NOT_FOUND_PAGE = "404.html"
HIDDEN = Barred("a hidden or reserved name")


class OtherSlash(msgspec.Struct, frozen=True):
    """The page is at this path with the final slash added or taken off. Its relative links depend on that."""


class Bare(msgspec.Struct, frozen=True):
    """A folder without an index page."""

    folder: str


Place = File | OtherSlash | Bare | Barred | None


class Layout:
    def __init__(self, entry: str, url_path: str) -> None:
        """`url_path` is the service's `path`: the base that the site was built for, or a link below that."""
        self.index_names = (entry, INDEX) if entry else (INDEX,)
        self._url_path = paths.decode(url_path.partition("#")[0].encode()) or ""
        *folders, last = self._url_path.split("/")
        if last and media_type(last) == UNKNOWN:
            folders.append(last)
        self._bases = list(accumulate(f"{it}/" for it in folders))

    def locate(self, site: Lookup, path: str) -> Place:
        place = self._at(site, path)
        if place is not None or not (bases := [it for it in self._bases if f"{path}/".startswith(it)]):
            return place
        if self._at(site, bases[0]) is not None:  # It is a real folder or page, and no base.
            return None
        if f"{path}/" == self._url_path:
            return OtherSlash()
        return next((it for base in bases if (it := self._at(site, path[len(base) :])) is not None), None)

    def index(self, site: Lookup, folder: str = "") -> File | Barred | None:
        for name in self.index_names:
            if isinstance(found := site.find(folder + name), File | Barred):
                return found
        return None

    def _at(self, site: Lookup, path: str) -> Place:
        """`/about` is `about.html` before it is `about/index.html`, as on GitHub Pages and Netlify."""
        if not paths.is_public(path):
            return HIDDEN
        if not path or path.endswith("/"):
            if page := self.index(site, path):
                return page
            bare = Bare(path) if isinstance(site.find(path[:-1]), Folder) else None
            if path and isinstance(site.find(path[:-1] + ".html"), File):
                # A listing links to both `plots/` and `plots.html`. An export may lack a front page too.
                is_listed = bare and not (self.index(site) or site.find(NOT_FOUND_PAGE))
                return bare if is_listed else OtherSlash()
            return bare
        found = site.find(path)
        if isinstance(found, File | Barred):
            return found
        if isinstance(named := site.find(path + ".html"), File | Barred):
            return named
        if found is None:
            return None
        return OtherSlash() if isinstance(self.index(site, path + "/"), File) else Bare(path + "/")


def other_slash(path: str) -> str:
    return path[:-1] if path.endswith("/") else path + "/"
