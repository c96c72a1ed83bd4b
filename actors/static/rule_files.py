"""A site's `_headers` and `_redirects`, in the formats that Netlify and Cloudflare share."""

import codecs
import re
import sys
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import TypeVar
from urllib.parse import quote, unquote_to_bytes

import msgspec

from actors.static import paths
from actors.static.disk import File, Forbidden, Lookup
from actors.static.system import Dependencies, unchanged

# For each of the two files. Cloudflare accepts 2,100 redirects of up to 1,000 characters.
MAX_RULE_BYTES = 512 * 1024
MAX_RULE_LINES = 5000
MAX_REDIRECT_LENGTH = 1000
MAX_LOGGED_LINES = 20
# With these statuses the server sends the destination's file. With the others it redirects the browser.
REWRITES = (200, 404)

_STATUSES = (200, 301, 302, 303, 307, 308, 404)
_PLACEHOLDER = re.compile(r":[A-Za-z]\w*", re.ASCII)
# The colon in `/wiki/Special:Search` is not meant as a placeholder.
_INTENDED_PLACEHOLDER = re.compile(f"(?<=[/=@-]){_PLACEHOLDER.pattern}", re.ASCII)
_SPLAT = ":splat"
_OTHER_HOST = re.compile(r"(?:https?:)?//[^/]", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ufffd]")
_HEADER_LINE = re.compile(r"([\w#$%&'*+.^`|~-]+)\s*:(?!//)\s*(.*)|!\s*([\w-]+)", re.ASCII)
_RESERVED_HEADERS = {
    name: reason
    for reason, names in {
        "the server frames responses": (
            "connection content-length content-range keep-alive proxy-connection te trailer "
            "transfer-encoding upgrade"
        ),
        "the server sets it": "accept-ranges date etag last-modified location",
        "it stays no-cache here, so that an edit always shows": "cache-control",
        "a site here has no password": "basic-auth",
    }.items()
    for name in names.split()
}
# These headers describe the file, so they would be wrong in an error or a redirect. Each has only one value.
_FILE_HEADERS = (b"content-type", b"content-encoding", b"content-disposition")


class BadLine(Exception):
    """The message says why the line is skipped."""


class Pattern:
    """A path with `:names` for whole segments and at most one `*`. A slash at the end is ignored.

    This is not a regular expression, because a file may have thousands, and matching must take linear time.
    """

    def __init__(self, source: str) -> None:
        """Raises `BadLine`."""
        if not source.startswith("/"):
            raise BadLine("a rule must begin with a path, such as /docs/*; rules for a host do not apply")
        if "?" in source:
            raise BadLine("a rule's path cannot have a query")
        source = source.partition("#")[0]
        segments = list(filter(None, source.split("/")))
        if any(_PLACEHOLDER.match(segment) and not _PLACEHOLDER.fullmatch(segment) for segment in segments):
            raise BadLine("a :name must be a whole segment of letters, digits and _; otherwise use *")
        self.names = [*filter(_PLACEHOLDER.fullmatch, segments), *[_SPLAT] * source.count("*")]
        if len(set(self.names)) < len(self.names):
            raise BadLine("a path may have only one *, and each :name once")
        # A segment is the name of a placeholder, the two texts around a `*`, or one plain text.
        self._segments = [
            segment if _PLACEHOLDER.fullmatch(segment) else tuple(map(_unquote, segment.split("*")))
            for segment in segments
        ]
        self._star = next((index for index, segment in enumerate(segments) if "*" in segment), None)
        self._ends_with_star = segments[-1:] == ["*"]
        self._prefix = _unquote(re.split("[:*]", "/".join(segments))[0].removesuffix("/"))

    def match(self, path: str) -> dict[str, str] | None:
        """The values of the placeholders, if a path from `paths.decode` matches."""
        if not path.startswith(self._prefix):
            return None
        parts, star = path.split("/"), self._star
        if self._ends_with_star and len(parts) == star:
            parts.append("")  # `/news/*` also matches `/news`.
        elif not (self._ends_with_star or parts[-1]):
            parts.pop()
        if star is not None and (extra := len(parts) - len(self._segments)) > 0:
            parts[star : star + extra + 1] = ["/".join(parts[star : star + extra + 1])]
        if len(parts) != len(self._segments):
            return None
        values = {}
        for segment, part in zip(self._segments, parts, strict=True):
            match segment:
                case str(name) if part:
                    values[name] = part
                case (before, after) if part.startswith(before) and part[len(before) :].endswith(after):
                    values[_SPLAT] = part[len(before) : len(part) - len(after)]
                case _ if segment != (part,):
                    return None
        return values


class Redirect(msgspec.Struct, frozen=True):
    line: int
    source: Pattern
    destination: str
    status: int
    # A forced rule applies even if the site has a file for the path.
    forced: bool

    @property
    def catches_all(self) -> bool:
        return _SPLAT in self.source.names and not _PLACEHOLDER.search(self.destination)


# A name and a value. The value None removes the header.
Header = tuple[bytes, bytes | None]
HeaderBlock = tuple[Pattern, list[Header]]
# By lower-case name: the header lines that replace those of the server.
CustomHeaders = dict[bytes, bytes]
# The number of each line that is skipped, and the reason.
Skipped = list[tuple[int, str]]
Rule = TypeVar("Rule")


class RuleFiles:
    """The current rules of a site. A file is parsed again only when its content has changed."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.headers: list[HeaderBlock] = []
        self.redirects: list[Redirect] = []
        self._log = log
        self._contents: dict[str, bytes | Forbidden] = {}
        self._dependencies: Dependencies = ()

    def refresh(self, lookup: Lookup) -> None:
        """Call this before any other use of the lookup."""
        if self._dependencies and unchanged(self._dependencies, lookup.known_versions):
            lookup.dependencies.update(self._dependencies)
        else:
            self.headers = self._read(lookup, "_headers", parse_headers, self.headers)
            self.redirects = self._read(lookup, "_redirects", parse_redirects, self.redirects)
            self._dependencies = tuple(lookup.dependencies.items()) if lookup.cacheable else ()

    def _read(
        self, lookup: Lookup, name: str, parse: Callable[[bytes], tuple[list[Rule], Skipped]], old: list[Rule]
    ) -> list[Rule]:
        content: bytes | Forbidden = b""
        match lookup.find(name):
            case File(size=size) if size > MAX_RULE_BYTES:
                content = Forbidden(f"it is larger than {MAX_RULE_BYTES // 1024} KiB")
            case File() as file:
                content = file.read(MAX_RULE_BYTES)
            case Forbidden() as forbidden:
                content = forbidden
        if content == self._contents.get(name, b""):
            return old
        self._contents[name] = content
        if isinstance(content, Forbidden):
            self._log(f"{name} is not read: {content.reason}")
            return []
        rules, skipped = parse(content)
        for number, reason in skipped[:MAX_LOGGED_LINES]:
            self._log(f"{name}, line {number}, is skipped: {reason}")
        if len(skipped) > MAX_LOGGED_LINES:
            self._log(f"{name} has {len(skipped) - MAX_LOGGED_LINES} more lines that are skipped")
        return rules


def _parse_lines(content: bytes, parse_line: Callable[[int, str], None]) -> Skipped:
    """Calls `parse_line` for each line that is neither blank nor a comment."""
    # Windows PowerShell writes UTF-16, always with a byte order mark.
    text = content.decode("utf-16" if content.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace")
    numbered = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
    lines = [(number, line) for number, line in numbered if line and not line.startswith("#")]
    skipped: Skipped = []
    for number, line in lines[:MAX_RULE_LINES]:
        try:
            parse_line(number, line)
        except BadLine as error:
            skipped.append((number, str(error)))
    if len(lines) > MAX_RULE_LINES:
        reason = f"only {MAX_RULE_LINES:,} lines are read; all later lines are skipped too"
        skipped.append((lines[MAX_RULE_LINES][0], reason))
    return skipped


def _check_characters(text: str) -> None:
    if _CONTROL_CHARACTER.search(text):
        raise BadLine("it has a control character, or is not UTF-8")


def _unquote(text: str) -> str:
    """Uses the encoding of the locale, as `paths.decode` does for a request."""
    return unquote_to_bytes(text).decode(sys.getfilesystemencoding(), "surrogateescape")


def parse_headers(content: bytes) -> tuple[list[HeaderBlock], Skipped]:
    """`_headers` has blocks. A block is a path, and below it the headers for that path."""
    blocks: list[HeaderBlock] = []
    headers: list[Header] | None = None

    def parse_line(_: int, line: str) -> None:
        nonlocal headers
        header, words = _HEADER_LINE.fullmatch(line), line.partition("#")[0].split()
        if header is None:
            if not (line.startswith("/") or (len(words) == 1 and re.search(r"[/*.]", words[0]))):
                raise BadLine("it is neither a path nor Name: value")
            headers = []  # If the path is bad, its headers must not join the block above.
            _check_characters(line)
            path, *rest = line.split(maxsplit=1)
            if rest and not rest[0].startswith("#"):
                raise BadLine("a path must be alone on its line; write %20 for a space")
            blocks.append((Pattern(path), headers))
        elif headers is None:
            raise BadLine("a header needs a path above it, such as /*")
        else:
            _check_characters(line)
            name = header[1] or header[3]
            if reason := _RESERVED_HEADERS.get(name.lower()):
                raise BadLine(f"{name} cannot be changed: {reason}")
            headers.append((name.encode(), None if header[3] else header[2].strip().encode()))

    return blocks, _parse_lines(content, parse_line)


def headers_for(blocks: list[HeaderBlock], path: str) -> CustomHeaders:
    """Every block that matches applies. Different values of one header are joined with commas."""
    names: dict[bytes, bytes] = {}
    values: dict[bytes, dict[bytes, None]] = {}
    for pattern, headers in blocks:
        for name, value in headers if pattern.match(path) is not None else ():
            names[key := name.lower()] = name
            if value is None or key in _FILE_HEADERS:
                values[key] = {}
            if value is not None:
                values.setdefault(key, {})[value] = None
    return {key: _header_lines(names[key], list(values[key])) for key in names}


def _header_lines(name: bytes, values: list[bytes]) -> bytes:
    if len(values) > 1 and name.lower() != b"set-cookie":
        values = [b", ".join(values)]
    return b"".join(b"%s: %s\r\n" % (name, value) for value in values)


def with_custom_headers(headers: bytes, custom: CustomHeaders, has_file: bool) -> bytes:
    if not custom:
        return headers
    custom = {key: lines for key, lines in custom.items() if has_file or key not in _FILE_HEADERS}
    # The server's `Vary` stays true, so a custom `Vary` is added to it.
    replaced = custom.keys() - {b"vary"}
    kept = (line for line in headers.splitlines(True) if line.partition(b":")[0].lower() not in replaced)
    return b"".join((*kept, *custom.values()))


def parse_redirects(content: bytes) -> tuple[list[Redirect], Skipped]:
    """Each line of `_redirects` has a path, a destination, and optionally a status."""
    rules: list[Redirect] = []
    return rules, _parse_lines(content, lambda number, line: rules.append(_parse_redirect(number, line)))


def _parse_redirect(number: int, line: str) -> Redirect:
    words = list(takewhile(lambda word: not word.startswith("#"), line.split()))
    _check_characters(rule := " ".join(words))
    if len(rule) > MAX_REDIRECT_LENGTH:
        raise BadLine(f"it is longer than {MAX_REDIRECT_LENGTH:,} characters")
    source = Pattern(words[0])
    if any(re.match(r"\w+=", word) for word in words[1:]):
        raise BadLine("conditions on a query, country, language, role or cookie are not supported")
    if len(words) not in (2, 3):
        raise BadLine("write it as /from /to, or /from /to STATUS")
    destination, code = words[1], words[2] if len(words) == 3 else "302"
    if code.removesuffix("!") not in map(str, _STATUSES):
        raise BadLine(f"its status must be one of {', '.join(map(str, _STATUSES))}")
    status = int(code.removesuffix("!"))
    if _OTHER_HOST.match(destination):
        if status in REWRITES:
            raise BadLine("a static site does not proxy")
    elif not destination.startswith("/"):
        raise BadLine("its destination must begin with / or https://")
    if unknown := [name for name in _INTENDED_PLACEHOLDER.findall(destination) if name not in source.names]:
        raise BadLine(f"its path sets no {unknown[0]}; a :name must be a whole segment, and :splat needs a *")
    return Redirect(number, source, quote(destination, "%/?#:@!$&'()*+,;=[]"), status, code.endswith("!"))


def matching_redirects(rules: list[Redirect], path: str, exists: bool) -> Iterator[tuple[Redirect, bytes]]:
    """The rules that match a path, from the top, each with the placeholders of its destination filled in."""
    for rule in rules:
        if (rule.forced or not exists) and (values := rule.source.match(path)) is not None:
            yield rule, _fill_in(rule.destination, values)


def _fill_in(template: str, values: dict[str, str]) -> bytes:
    filled = _PLACEHOLDER.sub(
        lambda name: paths.encode(values[name[0]]) if name[0] in values else name[0], template
    )
    # A value from the request must not turn a path into `//another.host`.
    return (filled if _OTHER_HOST.match(template) else "/" + filled.lstrip("/")).encode()


def local_path(destination: bytes) -> str | None:
    """Return the destination's path, or None if it is on another host or is malformed."""
    return None if _OTHER_HOST.match(destination.decode()) else paths.decode(destination.partition(b"#")[0])


def with_query(destination: bytes, target: bytes) -> bytes:
    """Adds the query of the request, unless the destination has its own query."""
    address, mark, fragment = destination.partition(b"#")
    return destination if b"?" in address else address + paths.query_of(target) + mark + fragment
