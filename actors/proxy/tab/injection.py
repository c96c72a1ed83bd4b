"""Adding our script to a page while it streams, or leaving the page alone. No I/O.

The tag goes after the doctype, the `meta` elements and the title, and before all else. So the page keeps its
mode and its character set, and the script runs before any of the page's own. It then removes its own
element, so that hydration finds the document that the server has rendered.
"""

import html
import re

from actors.proxy.fields import fields_of, without
from actors.proxy.request import OWN_PATH, Request
from actors.proxy.response import Response
from actors.proxy.tab.policies import allows_our_script

TAG = b'<script src="%btab.js"></script>' % OWN_PATH
# An element before our place that is longer than this leaves the page alone.
MAX_HELD = 16 * 1024
# A browser looks this far for the character set.
PRESCAN = 1024

_IN_A_TAG = rb"""(?:[^>=]|=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])))*+>"""
_PROLOGUE = re.compile(
    rb"(?:\s|\xef\xbb\xbf|<!--(?:-?>|.*?--!?>)|<(?:!doctype|\?)[^>]*+>|<(?:html|head|meta)(?=[\s/>])%b"
    rb"|<title(?=[\s/>])%b.*?</title[^>]*+>)*+" % (_IN_A_TAG, _IN_A_TAG),
    re.IGNORECASE | re.DOTALL,
)
_OPENINGS = (b"\xef\xbb\xbf", b"<!--", b"<!doctype", b"<?", b"<html", b"<head", b"<meta", b"<title")
_META = re.compile(rb"<meta\s[^<>]*+", re.IGNORECASE)
_CONTENT = re.compile(rb"""\scontent\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""", re.IGNORECASE)
# The page with the script is another representation, and so has another validator.
_OUR_TAG = re.compile(rb'"(w?)nursery-([^"]*)"')
_PROMISES_OF_ITS_BYTES = {
    b"content-digest",
    b"content-md5",
    b"digest",
    b"integrity-policy",
    b"repr-digest",
    b"signature",
}


class Injection:
    """For one request of a page. It is asked for uncompressed, which costs nothing on loopback."""

    def __init__(self, request: Request) -> None:
        self._possible = request.method != b"HEAD" and not request.http10
        # Any other validator is of a copy without the script, which a 304 would keep in use.
        ours = _OUR_TAG.findall(request.fields().get(b"if-none-match", b""))
        theirs = b", ".join(b'%b"%b"' % (b"W/" if weak else b"", tag) for weak, tag in ours)
        self._revalidates = bool(ours)
        head = without(request.head[:-4], {b"accept-encoding", b"if-none-match", b"if-modified-since"})
        head += b"\r\nAccept-Encoding: identity" + (b"\r\nIf-None-Match: " + theirs if theirs else b"")
        self.request_head = head + b"\r\n\r\n" if self._possible else request.head
        self._held = b""
        self._passed = 0
        self._decided = False

    def adapt(self, answer: Response) -> bool:
        """Change the head to suit. Returns whether the body is to go through `feed`."""
        fields = fields_of(answer.head)
        wanted = self._possible and answer.length != 0 and _is_open_to_us(answer.status, fields)
        if wanted or (answer.status == 304 and self._revalidates):
            answer.head = without(answer.head, {b"etag", b"accept-ranges"}) + b"\r\nVary: Sec-Fetch-Dest"
            answer.length = None
            if tag := re.fullmatch(rb'(W/)?"([^"]*)"', fields.get(b"etag", b"")):
                answer.head += b'\r\nETag: W/"%bnursery-%b"' % (b"w" if tag[1] else b"", tag[2])
        return wanted

    def feed(self, content: bytes, *, last: bool) -> bytes:
        """Only the beginning of an element is ever held back."""
        if self._decided:
            return content
        data, self._held = self._held + content, b""
        prologue = _PROLOGUE.match(data)
        place = prologue.end() if prologue else 0
        rest = data[place : place + 10].lower()
        # A NUL shows an encoding in which our bytes would mean something else.
        if b"\0" in data[:PRESCAN] or rest.startswith((b"\xff", b"\xfe")) or self._objects(data, place):
            self._decided = True
            return data
        if _may_be_prologue(rest):
            if not last and len(data) - place <= MAX_HELD:
                self._held, self._passed = data[place:], self._passed + place
                return data[:place]
            if rest or not self._passed + place:
                self._decided = True
                return data
        self._decided = True
        return data[:place] + TAG + data[place:]

    def _objects(self, data: bytes, place: int) -> bool:
        """Whether a `meta` element forbids the script, or would be pushed out of the browser's sight."""
        for meta in _META.finditer(data):
            words = meta[0].lower()
            if b"content-security-policy" in words and meta.end() < len(data):
                policy = b"".join(content.groups(b"")) if (content := _CONTENT.search(words)) else b""
                if not allows_our_script(html.unescape(policy.decode("latin-1")).encode()):
                    return True
            in_sight = PRESCAN - len(TAG) <= self._passed + meta.end() <= PRESCAN
            if b"charset" in words and meta.start() >= place and in_sight:
                return True
        return False


def _may_be_prologue(rest: bytes) -> bool:
    return not rest.startswith(b"<header") and any(it[: len(rest)] == rest[: len(it)] for it in _OPENINGS)


def _is_open_to_us(status: int, fields: dict[bytes, bytes]) -> bool:
    media_type = fields.get(b"content-type", b"").lower()
    return (
        (status in (200, 201) or status >= 400)
        and media_type.partition(b";")[0].strip() == b"text/html"
        and b"utf-16" not in media_type
        and fields.get(b"content-encoding", b"identity").lower() == b"identity"
        and not fields.get(b"content-disposition", b"").lower().startswith(b"attachment")
        and b"no-transform" not in fields.get(b"cache-control", b"").lower()
        and _PROMISES_OF_ITS_BYTES.isdisjoint(fields)
        and allows_our_script(fields.get(b"content-security-policy", b""))
        and allows_our_script(fields.get(b"content-security-policy-report-only", b""))
    )
