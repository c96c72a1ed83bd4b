"""From a request target to a path below the root, and which such paths are public. No I/O."""

import os
import re
import sys
import unicodedata
from urllib.parse import quote_from_bytes, unquote_to_bytes

# No system opens a longer one, and the time to normalize Unicode grows with the square of the length.
MAX_PATH = 4096

_BAD_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2})")
# The files that configure a site. Some disks ignore case.
_RULE_FILES = re.compile(r"_(?:headers|redirects)", re.IGNORECASE)
_HIDDEN = re.compile(r"(?:^|/)\.(?!well-known(?:/|$))")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# pnpm, Bun and Deno keep packages in a dot folder here, and link to them.
_PACKAGE_STORE = re.compile(r"(?<![^/])node_modules/\.(?:pnpm|bun|deno)/")
# Windows reads these as a separator, a drive or stream, a wildcard, another file's name, or a device.
_WINDOWS_TRICK = re.compile(
    r'[\\:*?"<>|\x00-\x1f]|[. ](?:/|$)'
    r"|(?:^|/)(?:con|conin\$|conout\$|prn|aux|nul|(?:com|lpt)[\d¹²³]) *(?:[./]|$)",
    re.IGNORECASE,
)


def decode(target: bytes) -> str | None:
    """The target's path, decoded once, as `a/b`, `a/b/` or, for the root, empty. None if malformed."""
    raw = target.partition(b"?")[0]
    if b"%" in raw:
        if _BAD_ESCAPE.search(raw):
            return None
        raw = unquote_to_bytes(raw)
    if len(raw) > MAX_PATH or b"\0" in raw or not target.startswith(b"/"):
        return None
    try:
        path = os.fsdecode(raw)
    except UnicodeDecodeError:  # Only on Windows; elsewhere a name is any bytes.
        return None
    return re.sub("//+", "/", path)[1:] if "//" in path else path[1:]


def is_public(path: str, windows: bool = sys.platform == "win32") -> bool:
    """Whether a request may name this path. No name may start with a dot, which also rules out `..`."""
    return not (
        _HIDDEN.search(path) or _RULE_FILES.fullmatch(path) or (windows and _WINDOWS_TRICK.search(path))
    )


def is_public_destination(path: str) -> bool:
    """Whether a public name may lead here, through a link or a Windows short name."""
    return not (_HIDDEN.search(path) and _HIDDEN.search(_PACKAGE_STORE.sub("", path)))


def spellings(name: str) -> tuple[str, ...]:
    """A name in its Unicode forms: macOS saves `é` as two code points, where a page's link has one."""
    return name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)


def encode(path: str) -> str:
    return quote_from_bytes(os.fsencode(path), safe="/@+,=")


def query_of(target: bytes) -> bytes:
    """With its question mark, and fit for a header."""
    _, mark, query = target.partition(b"?")
    return mark + quote_from_bytes(query, safe="%/?:@!$&'()*+,;=[]").encode()


def location(path: str, target: bytes) -> bytes:
    """The URL of a path, with the target's query. Built anew, so it cannot name another host."""
    return b"/" + encode(path).encode() + query_of(target)


def readable(name: str) -> str:
    """A name as one line of text. On the disk it may be any bytes."""
    return _UNPRINTABLE.sub("\ufffd", name)
