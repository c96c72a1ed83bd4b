"""A file's character set. A header overrides what a file declares, so the header has to agree. No I/O."""

import codecs
import re

from actors.static.media import CSS, HTML, PLAIN_TEXT

# How much of a file is examined. The standard asks for a declaration in the first 1,024 bytes, but browsers
# also accept a later one.
SAMPLE_BYTES = 16 * 1024
# The types whose files can declare a character set.
DECLARING_TYPES = frozenset({HTML, CSS})

_LABEL = rb"""\s*+=\s*+["']?\s*+([\w.:-]{1,40})"""
# A `meta` tag, or something in which such a tag does not count.
_META = re.compile(
    rb"<(?:meta[\s/]([^>]*+)|!--.*?(?:-->|\Z)|(script|style|title|textarea)\b.*?(?:</\2|\Z))", re.S | re.I
)
_ATTRIBUTE = re.compile(rb"""([^\s/=]++)(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|\S*+))?""")
_CHARSET = re.compile(b"charset" + _LABEL)
_XML_DECLARATION = re.compile(rb"<\?xml[^>]*?encoding" + _LABEL)
_CSS_DECLARATION = re.compile(rb'@charset "([\w.:-]{1,40})";')
# A declaration that we could read as ASCII is not in UTF-16, whatever it says. Browsers then use UTF-8 too.
_UNICODE_LABELS = (b"utf", b"unicode", b"ucs")
# Text has none of these control characters (WHATWG MIME Sniffing, "binary data byte").
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")


def with_declared_charset(media_type: bytes, sample: bytes) -> bytes:
    """`media_type` is one of `DECLARING_TYPES`. It stays UTF-8 unless the file declares something else."""
    found = _CSS_DECLARATION.match(sample) if media_type == CSS else _html_declaration(sample)
    if found is None or (label := found[1].lower()).startswith(_UNICODE_LABELS):
        return media_type
    return media_type.replace(b"utf-8", label)


def _html_declaration(html: bytes) -> re.Match[bytes] | None:
    for meta in _META.finditer(html):
        if meta[1] and b"charset" in (tag := meta[1].lower()):
            attributes = {attribute[1]: attribute[0] for attribute in _ATTRIBUTE.finditer(tag)}
            name = b"content" if b"content-type" in attributes.get(b"http-equiv", b"") else b"charset"
            if found := _CHARSET.search(attributes.get(name, b"")):
                return found
    return _XML_DECLARATION.match(html)


def plain_text_type(sample: bytes) -> bytes | None:
    """The type that shows a file as text, or None if it is not text."""
    if _BINARY.search(sample) and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:  # Excel saves CSV in the system's code page, which the browser has to guess.
        return b"text/plain"
    return PLAIN_TEXT
