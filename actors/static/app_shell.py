"""Tells from its HTML whether an index page is the shell of a single-page app, or a redirect. No I/O."""

import re
from collections.abc import Callable

_INVISIBLE = rb"<!--.*?(?:-->|\Z)|<(script|style|noscript|template|title)\b([^>]*+)>?(.*?)(?:</\1[^>]*+>?|\Z)"
# A comment, an invisible element with its content, or a tag.
_MARKUP = re.compile(_INVISIBLE + rb"|<[^>]*+>?", re.DOTALL | re.IGNORECASE)
# A refresh after ten seconds or more is the timeout of a session.
_REFRESH = re.compile(
    rb"""<meta\s(?=.*http-equiv\s*+=\s*+["']?refresh)(?=.*["'\s=]\d\s*+[;,]\s*+url)""", re.S | re.I
)
# An app renders into an element with an id or a custom element. Any other app has controls of its own.
_PART_OF_AN_APP = re.compile(
    rb"<(?:\w++-|button|canvas|form|input|main|nav)|<(?!a\s)\w++.*\sid=", re.S | re.I
)
_SOURCE = re.compile(rb"""\ssrc\s*+=\s*+["']?([^\s"']*)""", re.IGNORECASE)
_OTHER_HOST = re.compile(rb"(?:https?:)?//", re.IGNORECASE)
_NAVIGATES = re.compile(rb"\blocation(?:\.(?:replace|assign)\s*+\(|(?:\.href|\.pathname)?\s*+\+?=(?![=>]))")
_IS_A_PROGRAM = re.compile(rb"\bimport\b|\bpushState\b|\binnerHTML\b|\bcreateElement\b")
# A redirect has at most a few scripts, and each may cost a look at the disk.
_MAX_SCRIPTS = 8


def is_shell(html: bytes) -> bool:
    """Whether the page has a script, and no text of its own."""
    return b"<script" in html.lower() and not _MARKUP.sub(b"", html).removeprefix(b"\xef\xbb\xbf").strip()


def only_redirects(html: bytes, read_script: Callable[[bytes], bytes | None]) -> bool:
    """`read_script` gives the code at a URL of the site, or None if the code is too long for a redirect."""
    parts = list(_MARKUP.finditer(html))
    tags = [part[0] for part in parts if not part[1]]
    if any(map(_REFRESH.match, tags)):
        return True
    if any(map(_PART_OF_AN_APP.match, tags)):
        return False
    scripts, redirects = [part for part in parts if part[1] and part[1].lower() == b"script"], False
    if len(scripts) > _MAX_SCRIPTS:
        return False
    for script in scripts:
        source = _SOURCE.search(script[2])
        if source and _OTHER_HOST.match(source[1]):  # Most likely analytics.
            continue
        code = read_script(source[1]) if source else script[3]
        if code is None or _IS_A_PROGRAM.search(code):
            return False
        redirects |= _NAVIGATES.search(code) is not None
    return redirects
