"""The variables that a part of a project runs with: inherited ones, its dotenv files', and its examples'."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dotenv.parser import parse_stream

from actors.project.folder import Folder

# The first has the last word.
DOTENV_FILES = (".env.development.local", ".env.local", ".env.development", ".env", ".flaskenv")
EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist", "env.example", "example.env")
INHERITED = "the environment"
# No address is longer, and references to references cannot multiply beyond it.
MAX_VALUE = 2000

_REFERENCE = re.compile(r"\$\{(\w+)(?::?([-?])([^{}]*))?\}|\$([A-Za-z_]\w*)")
_MODES = ("RAILS_ENV", "NODE_ENV", "APP_ENV", "FLASK_ENV", "DJANGO_SETTINGS_MODULE")


class Value(NamedTuple):
    text: str
    file: str


class Variables:
    def __init__(self, folder: Folder, dotenv: Mapping[str, str], inherited: Mapping[str, str]) -> None:
        """`dotenv` has the source of each dotenv file that does not exist yet, by that file's path."""
        self.folder = folder
        self.inherited = inherited
        self._dotenv = dotenv
        # Every value of each variable in the dotenv files, the one that counts first.
        self.written = self._read(DOTENV_FILES)
        self.examples = {name: values[0] for name, values in self._read(EXAMPLES).items()}

    def get(self, name: str) -> Value | None:
        """The value that the running program sees, unless that is empty."""
        own = [Value(self.inherited[name], INHERITED)] if name in self.inherited else self.written.get(name)
        return own[0] if own and own[0].text else None

    def text(self, name: str) -> str:
        return value.text if (value := self.get(name)) else ""

    @property
    def in_production(self) -> bool:
        return any("prod" in self.text(name).rpartition(".")[2] for name in _MODES)

    def _read(self, names: tuple[str, ...]) -> dict[str, list[Value]]:
        found: dict[str, list[Value]] = {}
        known = dict(self.inherited)
        for folder in reversed(self.folder.upwards):
            for name in reversed(names):
                source = self._dotenv.get(os.path.join(folder.path, name))
                holder = folder / os.path.dirname(source) if source else folder
                for key, text in assignments(holder, os.path.basename(source or name)):
                    text = expanded(text, known)
                    known[key] = self.inherited.get(key, text)
                    found.setdefault(key, []).insert(0, Value(text, folder.relative(name)))
        return found


def assignments(folder: Folder, file: str) -> Iterator[tuple[str, str]]:
    for binding in parse_stream(io.StringIO(folder.head(file), newline=None)):
        if binding.key and binding.value is not None:
            yield binding.key, binding.value


def expanded(text: str, known: Mapping[str, str]) -> str:
    """Fill in references as dotenv files and Compose do. An unknown `$word` may be a part of a password."""

    def value(reference: re.Match[str]) -> str:
        name, operator, default, bare = reference.groups()
        if bare:
            return known.get(bare, reference[0])[:MAX_VALUE]
        return known.get(name, "")[:MAX_VALUE] or (default if operator == "-" else "")

    return _REFERENCE.sub(value, text[:MAX_VALUE])[:MAX_VALUE]
