"""The databases in Django's `DATABASES`, Rails' `database.yml` and Phoenix's `dev.exs`.

Each reader yields a database's settings as pieces of source, such as `os.getenv("DB_HOST", "localhost")`.
A value that is written out comes in quotes.
"""

import ast
import re
import warnings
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
    """Follow the branches that variables decide. Where a branch cannot be decided, both sides count."""
    names: dict[str, ast.expr] = {}
    found: list[Expressions] = []

    def source(node: ast.expr) -> str:
        return ast.unparse(names.get(node.id, node) if isinstance(node, ast.Name) else node)

    def holds(test: ast.expr) -> bool | None:
        match test:
            case ast.Compare(left, [ast.Eq() | ast.In()], [right]) if read := next(reads(source(left)), None):
                with suppress(ValueError, TypeError):
                    wanted = ast.literal_eval(right)
                    return (value_of(read[0]) or read[1]) in ([wanted] if isinstance(wanted, str) else wanted)
            case ast.Compare(ast.Constant(str(name)), [ast.In()], [ast.Attribute(attr="environ")]):
                return bool(value_of(name))
            case ast.Call() | ast.Name() if (read := next(reads(source(test)), None)) and not read[1]:
                return None if value_of(read[0]) or "True" in source(test) else False
        return None

    def follow(statements: list[ast.stmt], *, is_certain: bool) -> None:
        for statement in statements:
            match statement:
                case ast.If(test, body, orelse):
                    outcome = holds(test)
                    taken = body + orelse if outcome is None else body if outcome else orelse
                    follow(taken, is_certain=is_certain and outcome is not None)
                    continue
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    names[name] = value
                    if name == "DATABASES" and is_certain:
                        found.clear()
            for node in ast.walk(statement):
                if isinstance(node, ast.Dict):
                    keys = (key.value if isinstance(key, ast.Constant) else None for key in node.keys)
                    pairs = zip(keys, node.values, strict=True)
                    settings = {
                        _DJANGO[key]: source(value)
                        for key, value in pairs
                        if isinstance(key, str) and key in _DJANGO
                    }
                    # Haystack's and other settings have an ENGINE too.
                    if "kind" in settings and "name" in settings:
                        found.append(settings)

    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        follow(ast.parse(text).body, is_certain=True)
    return found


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
