"""What `_headers` and `_redirects` have in common: their lines, and patterns for paths. No I/O."""

import json
import re
import sys
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from actors.static.limits import MAX_RULE_LINES

PLACEHOLDER = re.compile(r":[A-Za-z]\w*", re.ASCII)
SPLAT = ":splat"

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ufffd]")

# A line's number, and why it is skipped.
Problem = tuple[int, str]


class BadLine(Exception):
    """Its text says why."""


def lines_of(content: bytes, problems: list[Problem]) -> Iterator[tuple[int, str]]:
    """The lines that say something, with their numbers."""
    text = content.decode(json.detect_encoding(content), "replace")
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
    for count, (number, line) in enumerate(it for it in lines if it[1] and not it[1].startswith("#")):
        if count == MAX_RULE_LINES:
            problems.append((number, f"so is the rest, because only {MAX_RULE_LINES:,} lines are read"))
            return
        yield number, line


def check_text(line: str) -> None:
    if _CONTROL.search(line):
        raise BadLine("it has a control character, or is not UTF-8")


class Pattern:
    """A path with `:names` for whole segments and at most one `*`. A slash at the end does not count.

    It is no regular expression, because a file may have thousands, and matching must take linear time.
    """

    def __init__(self, source: str) -> None:
        """Raises `BadLine`."""
        if not source.startswith("/"):
            raise BadLine(
                "a rule must begin with a path, such as /docs/*; rules for a host do not apply here"
            )
        if "?" in source:
            raise BadLine("a rule's path cannot have a query")
        source = source.partition("#")[0]
        segments = [it for it in source.split("/") if it]
        if any(PLACEHOLDER.match(it) and not PLACEHOLDER.fullmatch(it) for it in segments):
            raise BadLine("a :name must be a whole segment, of letters, digits and _; for the rest use *")
        self.names = [*filter(PLACEHOLDER.fullmatch, segments), *[SPLAT] * source.count("*")]
        if len(set(self.names)) < len(self.names):
            raise BadLine("a path may have only one *, and each :name once")
        # A placeholder's name, or the text before and after a `*`, or the one text of a plain segment.
        self._segments = [
            it if PLACEHOLDER.fullmatch(it) else tuple(map(_unquote, it.split("*"))) for it in segments
        ]
        self._star = next((at for at, it in enumerate(segments) if "*" in it), None)
        self._ends_open = segments[-1:] == ["*"]
        self._prefix = _unquote(re.split("[:*]", "/".join(segments))[0].removesuffix("/"))

    def match(self, path: str) -> dict[str, str] | None:
        """What the names stand for, if a path from `paths.decode` matches."""
        if not path.startswith(self._prefix):
            return None
        parts, star = path.split("/"), self._star
        if self._ends_open and len(parts) == star:
            parts.append("")  # `/news/*` takes in `/news`.
        elif not (self._ends_open or parts[-1]):
            parts.pop()
        if star is not None and (spare := len(parts) - len(self._segments)) > 0:
            parts[star : star + spare + 1] = ["/".join(parts[star : star + spare + 1])]
        if len(parts) != len(self._segments):
            return None
        values = {}
        for segment, part in zip(self._segments, parts, strict=True):
            match segment:
                case str(name) if part:
                    values[name] = part
                case (before, after) if part.startswith(before) and part[len(before) :].endswith(after):
                    values[SPLAT] = part[len(before) : len(part) - len(after)]
                case _ if segment != (part,):
                    return None
        return values


def _unquote(text: str) -> str:
    """As `paths.decode` reads a request, which is in the locale's encoding."""
    return unquote_to_bytes(text).decode(sys.getfilesystemencoding(), "surrogateescape")
