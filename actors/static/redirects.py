"""A site's `_redirects`: lines of a path, where it leads, and a status. No I/O."""

import re
from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import quote

import msgspec

from actors.static import paths
from actors.static.limits import MAX_REDIRECT
from actors.static.patterns import PLACEHOLDER, SPLAT, BadLine, Pattern, Problem, check_text, lines_of

# With these two the destination's file is sent in place. The others send the browser there.
REWRITES = (200, 404)
_STATUSES = (*REWRITES, 301, 302, 303, 307, 308)
_ELSEWHERE = re.compile(r"(?:https?:)?//[^/]", re.IGNORECASE)
# Unlike the colon in `/wiki/Special:Search`.
_MEANT_AS_NAME = re.compile(f"(?<=[/=@-]){PLACEHOLDER.pattern}", re.ASCII)


class Redirect(msgspec.Struct, frozen=True):
    line: int
    source: Pattern
    destination: str
    status: int
    # It applies even if the site has a file for the path.
    forced: bool

    @property
    def catches_all(self) -> bool:
        return SPLAT in self.source.names and not PLACEHOLDER.search(self.destination)


def parse_redirects(content: bytes) -> tuple[list[Redirect], list[Problem]]:
    redirects: list[Redirect] = []
    problems: list[Problem] = []
    for number, line in lines_of(content, problems):
        try:
            redirects.append(_redirect(number, line))
        except BadLine as why:
            problems.append((number, str(why)))
    return redirects, problems


def _redirect(number: int, line: str) -> Redirect:
    words = list(takewhile(lambda it: not it.startswith("#"), line.split()))
    rule = " ".join(words)
    check_text(rule)
    if len(rule) > MAX_REDIRECT:
        raise BadLine(f"it is longer than {MAX_REDIRECT:,} characters")
    source = Pattern(words[0])
    if any(re.match(r"\w+=", it) for it in words[1:]):
        raise BadLine("conditions on a query, country, language, role or cookie are not supported")
    if len(words) not in (2, 3):
        raise BadLine("write it as /from /to, or /from /to STATUS")
    destination, code = words[1], words[2] if len(words) == 3 else "302"
    status = next((it for it in _STATUSES if code.removesuffix("!") == str(it)), None)
    if status is None:
        raise BadLine(f"its status must be one of {', '.join(map(str, sorted(_STATUSES)))}")
    if _ELSEWHERE.match(destination):
        if status in REWRITES:
            raise BadLine("a static site does not proxy")
    elif not destination.startswith("/"):
        raise BadLine("its destination must begin with / or https://")
    if unknown := [it for it in _MEANT_AS_NAME.findall(destination) if it not in source.names]:
        raise BadLine(f"its path sets no {unknown[0]}; a :name must be a whole segment, and :splat needs a *")
    return Redirect(
        number, source, quote(destination, safe="%/?#:@!$&'()*+,;=[]"), status, code.endswith("!")
    )


def matching(redirects: list[Redirect], path: str, is_there: bool) -> Iterator[tuple[Redirect, bytes]]:
    """The rules for a path from the top down, each with its destination filled in."""
    for rule in redirects:
        if (rule.forced or not is_there) and (values := rule.source.match(path)) is not None:
            yield rule, _filled(rule.destination, values)


def path_of(destination: bytes) -> str | None:
    """None if it is on another host, or malformed."""
    return None if _ELSEWHERE.match(destination.decode()) else paths.decode(destination.partition(b"#")[0])


def _filled(template: str, values: dict[str, str]) -> bytes:
    def value(name: re.Match[str]) -> str:
        return paths.encode(values[name[0]]) if name[0] in values else name[0]

    filled = PLACEHOLDER.sub(value, template)
    # What a request has put in must not turn a path into another host's name.
    return (filled if _ELSEWHERE.match(template) else "/" + filled.lstrip("/")).encode()


def with_query(destination: bytes, target: bytes) -> bytes:
    """The request's query is passed on, unless the destination has its own."""
    address, mark, fragment = destination.partition(b"#")
    return destination if b"?" in address else address + paths.query_of(target) + mark + fragment
