"""Converts between URLs and paths below the root, and decides which paths are public. No I/O."""

import os
import re
import sys
import unicodedata
from urllib.parse import quote_from_bytes, unquote_to_bytes

# No system opens a longer path, and normalizing Unicode takes quadratic time.
MAX_PATH = 4096

# Most targets have nothing to decode.
_PLAIN_TARGET = re.compile(rb"/((?:[\w.@~+-]{1,100}+/){0,30}+[\w.@~+-]{0,100}+)")
_BAD_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2})")
# The files that configure a site. Some disks ignore case.
_RULE_FILES = re.compile(r"_(?:headers|redirects)", re.IGNORECASE)
_HIDDEN = re.compile(r"(?:^|/)\.(?!well-known(?:/|$))")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# pnpm, Bun and Deno keep packages in a dot folder inside `node_modules`, and link to them.
_PACKAGE_STORE = re.compile(r"(?<![^/])node_modules/\.(?:pnpm|bun|deno)/")
# Windows reads these as a separator, a drive or stream, a wildcard, another file's name, or a device.
_SPECIAL_ON_WINDOWS = re.compile(
    r'[\\:*?"<>|\x00-\x1f]|[. ](?:/|$)'
    r"|(?:^|/)(?:con|conin\$|conout\$|prn|aux|nul|(?:com|lpt)[\d¹²³]) *(?:[./]|$)",
    re.IGNORECASE,
)


def decode(target: bytes) -> str | None:
    """The path of a target, decoded once: `a/b`, `a/b/`, or empty for the root. None if it is malformed."""
    if plain := _PLAIN_TARGET.fullmatch(target):
        return plain[1].decode()
    raw = target.partition(b"?")[0]
    if b"%" in raw:
        if _BAD_ESCAPE.search(raw):
            return None
        raw = unquote_to_bytes(raw)
    if len(raw) > MAX_PATH or b"\0" in raw or not target.startswith(b"/"):
        return None
    try:
        path = os.fsdecode(raw)
    except UnicodeDecodeError:  # This happens only on Windows. Elsewhere a name may be any bytes.
        return None
    return re.sub("//+", "/", path)[1:] if "//" in path else path[1:]


def is_public(path: str, windows: bool = sys.platform == "win32") -> bool:
    """Whether a request may name this path. No name may start with a dot, which also rules out `..`."""
    if (path[:1] in "._" or "/." in path) and (_HIDDEN.search(path) or _RULE_FILES.fullmatch(path)):
        return False
    return not (windows and _SPECIAL_ON_WINDOWS.search(path))


def is_public_destination(path: str) -> bool:
    """Whether a link or a Windows short name may lead to this path."""
    return not (_HIDDEN.search(path) and _HIDDEN.search(_PACKAGE_STORE.sub("", path)))


def spellings(name: str) -> tuple[str, ...]:
    """The Unicode forms of a name. macOS saves `é` as two code points, but a link may have one."""
    return name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)


def encode(path: str) -> str:
    return quote_from_bytes(os.fsencode(path), safe="/@+,=")


def query_of(target: bytes) -> bytes:
    """The query with its question mark, escaped for use in a header."""
    _, mark, query = target.partition(b"?")
    return mark + quote_from_bytes(query, safe="%/?:@!$&'()*+,;=[]").encode()


def location(path: str, target: bytes) -> bytes:
    """Build a URL from a path and the target's query. Built this way, it cannot name another host."""
    return b"/" + encode(path).encode() + query_of(target)


def readable(name: str) -> str:
    """Convert a file name, which may be any bytes, to one line of text."""
    return _UNPRINTABLE.sub("\ufffd", name)
