"""A site's `_headers` and `_redirects` as they are now. They are parsed again only when they change."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from actors.static.custom_headers import Block, parse_headers
from actors.static.disk import Visit
from actors.static.entries import Barred, File, Witnesses
from actors.static.limits import MAX_RULE_BYTES
from actors.static.patterns import Problem
from actors.static.redirects import Redirect, parse_redirects
from actors.static.system import unchanged

MAX_NAMED = 20

Rule = TypeVar("Rule")


class SiteRules(msgspec.Struct, frozen=True):
    headers: list[Block]
    redirects: list[Redirect]


class RuleFiles:
    def __init__(self, log: Callable[[str], None]) -> None:
        self._headers = _RuleFile("_headers", parse_headers, log)
        self._redirects = _RuleFile("_redirects", parse_redirects, log)
        self._rules = SiteRules([], [])
        self._witnesses: Witnesses = ()

    def current(self, visit: Visit) -> SiteRules:
        """To be asked before anything else in a visit."""
        if self._witnesses and unchanged(self._witnesses):
            visit.witnesses.update(self._witnesses)
        else:
            self._rules = SiteRules(self._headers.read(visit), self._redirects.read(visit))
            self._witnesses = tuple(visit.witnesses.items()) if visit.repeatable else ()
        return self._rules


class _RuleFile(Generic[Rule]):
    def __init__(
        self,
        name: str,
        parse: Callable[[bytes], tuple[list[Rule], list[Problem]]],
        log: Callable[[str], None],
    ) -> None:
        self._name = name
        self._parse = parse
        self._log = log
        self._content: bytes | Barred = b""
        self._rules: list[Rule] = []

    def read(self, visit: Visit) -> list[Rule]:
        content = self._content_now(visit)
        if content != self._content:
            self._content, self._rules = content, []
            if isinstance(content, Barred):
                self._log(f"{self._name} is not read: {content.reason}")
            else:
                self._rules, problems = self._parse(content)
                for number, why in problems[:MAX_NAMED]:
                    self._log(f"{self._name}, line {number}, is skipped: {why}")
                if len(problems) > MAX_NAMED:
                    self._log(f"{self._name} has {len(problems) - MAX_NAMED} more lines that are skipped")
        return self._rules

    def _content_now(self, visit: Visit) -> bytes | Barred:
        match visit.find(self._name):
            case File(size=size) if size > MAX_RULE_BYTES:
                return Barred(f"it is larger than {MAX_RULE_BYTES // 1024} KiB")
            case File() as file:
                return visit.read(file)
            case Barred() as barred:
                return barred
        return b""
