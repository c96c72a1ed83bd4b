"""The kinds of database, with a row for each, and where their servers are installed."""

import glob
import os
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    label: str
    port: int
    # Matches its name in a URL's scheme, a setting such as `adapter`, a variable's name or an image's name.
    words: str
    # Matches the name of a client library in a manifest.
    drivers: str = "(?!)"
    # Whether migrations change it.
    has_schema: bool = True
    # The names of its server program. We run only the kinds that have any.
    programs: tuple[str, ...] = ()
    # Where installers put the server without adding it to PATH.
    places: tuple[str, ...] = ()


_HOMEBREW = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")

POSTGRES = Kind(
    "postgres",
    "PostgreSQL",
    5432,
    r"postgres|postgis|pgsql|pgvector|timescale|^pg$",
    r'"(?:pg|postgres)"|psycopg|asyncpg|jackc/pgx|lib/pq|postgrex',
    programs=("postgres",),
    places=(
        "/usr/lib/postgresql/*/bin",
        "/usr/pgsql-*/bin",
        *(f"{prefix}/opt/postgresql*/bin" for prefix in _HOMEBREW),
        "/Applications/Postgres.app/Contents/Versions/*/bin",
        "{ProgramFiles}/PostgreSQL/*/bin",
    ),
)
REDIS = Kind(
    "redis",
    "Redis",
    6379,
    r"redis|valkey",
    has_schema=False,
    programs=("redis-server", "valkey-server"),
    places=(*(f"{prefix}/bin" for prefix in _HOMEBREW), "{ProgramFiles}/Redis"),
)
SQLITE = Kind("sqlite", "SQLite", 0, r"sqlite|spatialite|^file$", r"sqlite")
KINDS = (
    POSTGRES,
    REDIS,
    SQLITE,
    Kind("mysql", "MySQL", 3306, r"mysql|mariadb|trilogy", r"(?i:mysql)|mariadb"),
    Kind("mongodb", "MongoDB", 27017, r"mongo", r"mongo"),
    Kind("sqlserver", "SQL Server", 1433, r"sqlserver|mssql", r"mssql|tedious"),
    Kind("oracle", "Oracle", 1521, r"oracle"),
)
UNKNOWN = Kind("unknown", "a database", 0, "(?!)")


def kind_named(word: str) -> Kind:
    return next((kind for kind in KINDS if re.search(kind.words, word.lower())), UNKNOWN)


def installed_servers(kind: Kind, environment: Mapping[str, str]) -> list[str]:
    """The server programs: those on PATH, then the newest of the others. Run them only in the sandbox."""
    folders = list(filter(os.path.isabs, environment.get("PATH", "").split(os.pathsep)))
    program_files = glob.escape(environment.get("PROGRAMFILES", "C:/Program Files"))
    found = (
        folder for place in kind.places for folder in glob.glob(place.format(ProgramFiles=program_files))
    )
    folders += sorted(found, key=lambda folder: list(map(int, re.findall(r"\d+", folder))), reverse=True)
    ending = ".exe" if sys.platform == "win32" else ""
    files = (os.path.join(folder, name + ending) for folder in folders for name in kind.programs)
    # A link to `postgres` may lie apart from `initdb`. Redis tells what to do by the name that it is run as.
    resolve = os.path.realpath if kind is POSTGRES else os.path.abspath
    return list(dict.fromkeys(resolve(file) for file in files if os.access(file, os.X_OK)))
