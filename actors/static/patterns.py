"""What `_headers` and `_redirects` have in common: their lines, and patterns for paths. No I/O."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from actors.static.limits import MAX_RULE_LINES

PLACEHOLDER = r":[A-Za-z]\w*"

_WILD = re.compile(rf"(\*|(?<=/){PLACEHOLDER}(?=/|$))", re.ASCII)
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
    """A path with `:names` for whole segments and at most one `*`. A slash at the end does not count."""

    def __init__(self, source: str) -> None:
        """Raises `BadLine`."""
        if not source.startswith("/"):
            raise BadLine(
                "a rule must begin with a path, such as /docs/*; rules for a host do not apply here"
            )
        if "?" in source:
            raise BadLine("a rule's path cannot have a query")
        pieces = _WILD.split(source.partition("#")[0].rstrip("/"))
        self._literals = [unquote(it, errors="surrogateescape") for it in pieces[::2]]
        self.names = [":splat" if it == "*" else it for it in pieces[1::2]]
        if len(set(self.names)) < len(self.names):
            raise BadLine("a path may have only one *, and each :name once")
        self._prefix = self._literals[0].removesuffix("/")
        self._wild = pieces[1::2]

    def match(self, path: str) -> dict[str, str] | None:
        """What the names stand for, if a path from `paths.decode` matches."""
        path = "/" + path
        if not path.startswith(self._prefix):
            return None
        if not self.names:
            return {} if path.removesuffix("/") == self._prefix else None
        found = self._regex.fullmatch(path) or self._regex.fullmatch(path + "/")
        return found and dict(zip(self.names, found.groups(), strict=True))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """Made late, because a file may have thousands. With its one `*` it cannot backtrack far."""
        groups = ("(.*)" if it == "*" else "([^/]++)" for it in self._wild)
        first, *others = map(re.escape, self._literals)
        return re.compile(first + "".join(map(str.__add__, groups, others)) + "/?", re.DOTALL)
