"""What the launcher needs to know about a kind of server."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

# A server gets no other variable: a client's settings, such as PGHOST, would mislead it.
_KEPT_VARIABLES = ("PATH", "TZ", "LD_LIBRARY_PATH", "SYSTEMROOT", "COMSPEC", "TEMP", "TMP")


@dataclass(frozen=True)
class Expected:
    """What the project expects of its server. An empty password means none."""

    port: int
    users: Sequence[str]
    databases: Sequence[str]
    password: str = field(repr=False)


class Server(Protocol):
    # It ends the server cleanly, without waiting for clients to leave.
    stop_signal: int

    def __init__(self, program: str, expected: Expected) -> None: ...

    @staticmethod
    def version_of_data(data: Path) -> int:
        """The major version that has written the data."""

    @staticmethod
    def can_open(data_version: int, server_version: int) -> bool: ...

    def create(self, data: Path) -> None:
        """Fill an empty folder, which is then renamed."""

    def start(self, data: Path) -> subprocess.Popen[bytes]: ...

    def accepts_queries(self, data: Path) -> bool:
        """Once the server is up, give it the project's users and databases, and try a query."""


def environment() -> dict[str, str]:
    # Without a valid locale, PostgreSQL does not start on macOS.
    return {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {"LC_ALL": "C"}


def major_version(text: str) -> int:
    return int(number[0]) if (number := re.search(r"\d{1,4}", text)) else 0


def version_of_program(program: str) -> int:
    printed = subprocess.run([program, "--version"], capture_output=True, env=environment(), check=False)
    return major_version(printed.stdout.decode(errors="replace"))
