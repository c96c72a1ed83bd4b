"""The databases in Django's `DATABASES`, Rails' `database.yml` and Phoenix's `dev.exs`.

Each reader yields a database's settings as pieces of source, such as `os.getenv("DB_HOST", "localhost")`.
A value that is written out comes in quotes.
"""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import yaml  # type: ignore[import-untyped]

from actors.project.databases.address import Role
from actors.project.databases.compose import mapping
from actors.project.databases.sources import reads

Expressions = dict[Role, str]

_DJANGO: dict[str, Role] = {
    "ENGINE": "kind",
    "HOST": "host",
    "PORT": "port",
    "USER": "user",
    "PASSWORD": "password",
    "NAME": "name",
}
_KEYS: dict[str, Role] = {
    "adapter": "kind",
    "url": "url",
    "host": "host",
    "hostname": "host",
    "port": "port",
    "user": "user",
    "username": "user",
    "password": "password",
    "database": "name",
}
_ERB = re.compile(r"<%(=?)((?:(?!<%|%>).)*+)%>", re.DOTALL)


def django_databases(text: str, value_of: Callable[[str], str]) -> list[Expressions]:
    module = _DjangoSettings(value_of)
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        module.follow(ast.parse(text).body, is_certain=True)
    return list(module.databases.values())


class _DjangoSettings:
    """Follows the branches that variables decide. Where a branch cannot be decided, both sides count."""

    def __init__(self, value_of: Callable[[str], str]) -> None:
        self.databases: dict[ast.AST, Expressions] = {}
        self._value_of = value_of
        self._names: dict[str, ast.expr] = {}

    def follow(self, statements: list[ast.stmt], *, is_certain: bool) -> None:
        for statement in statements:
            if isinstance(statement, ast.If):
                body, orelse, outcome = statement.body, statement.orelse, self._holds(statement.test)
                taken = body + orelse if outcome is None else body if outcome else orelse
                self.follow(taken, is_certain=is_certain and outcome is not None)
                continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Dict) and (settings := self._settings_in(node)):
                    self.databases[node] = settings
            match statement:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, value, is_certain=is_certain)

    def _assign(self, target: ast.expr, value: ast.expr, *, is_certain: bool) -> None:
        match target:
            case ast.Name("DATABASES") if is_certain:
                kept = set(map(self._resolved, ast.walk(value)))
                self.databases = {node: found for node, found in self.databases.items() if node in kept}
            case ast.Name(name):
                self._names[name] = value
            case ast.Subscript(_, ast.Constant(str(key))) if key in _DJANGO and self.databases:
                next(reversed(self.databases.values()))[_DJANGO[key]] = self._source(value)

    def _settings_in(self, node: ast.Dict) -> Expressions:
        settings = {
            _DJANGO[str(key.value)]: self._source(value)
            for key, value in zip(node.keys, node.values, strict=True)
            if isinstance(key, ast.Constant) and key.value in _DJANGO
        }
        # Haystack's settings have an ENGINE too, but no NAME.
        return settings if "kind" in settings and "name" in settings else {}

    def _holds(self, test: ast.expr) -> bool | None:
        source = self._source(test.left if isinstance(test, ast.Compare) else test)
        variable, default = next(reads(source), ("", ""))
        value = self._value_of(variable) or default
        match test:
            case ast.Compare(ast.Constant(str(name)), [ast.In()], [ast.Attribute(attr="environ")]):
                return bool(self._value_of(name))
            case ast.Compare(_, [ast.Eq() | ast.In()], [right]) if variable:
                with suppress(ValueError, TypeError):
                    wanted = ast.literal_eval(right)
                    return value in ([wanted] if isinstance(wanted, str) else wanted)
            case ast.Call() | ast.Name() if variable and not value and "True" not in source:
                return False
        return None

    def _resolved(self, node: ast.AST) -> ast.AST:
        return self._names.get(node.id, node) if isinstance(node, ast.Name) else node

    def _source(self, node: ast.expr) -> str:
        return ast.unparse(self._resolved(node))


def rails_databases(text: str, environment: str) -> Iterator[Expressions]:
    """The environment's databases, the primary one first."""
    code: list[str] = []

    def set_aside(tag: re.Match[str]) -> str:
        code.append(tag[2].strip())
        return f"ERB{len(code) - 1}ERB" if tag[1] else ""

    def source(value: str) -> str:
        if "ERB" not in value:
            return repr(value)
        tag = re.fullmatch(r"ERB(\d{1,6})ERB", value)
        return code[int(tag[1])] if tag and int(tag[1]) < len(code) else "computed"

    with suppress(yaml.YAMLError, RecursionError):
        section = mapping(mapping(yaml.load(_ERB.sub(set_aside, text), yaml.BaseLoader)).get(environment))
        is_single = "adapter" in section or "url" in section
        for database in [section] if is_single else map(mapping, section.values()):
            texts = {key: value for key, value in database.items() if isinstance(value, str)}
            yield {_KEYS[key]: source(value) for key, value in texts.items() if key in _KEYS}


def ecto_databases(text: str) -> Iterator[Expressions]:
    for block in re.findall(r"^config :\w+, [\w.]*Repo,\n((?:  .*\n?)+)", text, re.MULTILINE):
        pairs = re.findall(r"^  (\w+): (.*)", block, re.MULTILINE)
        yield {_KEYS[key]: value.removesuffix(",") for key, value in pairs if key in _KEYS}
