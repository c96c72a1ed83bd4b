"""The commands that run a worktree's own database, such as `builtin:postgres`, and where their data lies."""

import os
from pathlib import Path
from urllib.parse import quote

PREFIX = "builtin:"
# Each is also the name of its service.
KINDS = ("postgres", "redis")
HOST = "127.0.0.1"
# The command prints this once its server has the project's users and databases, and has answered a query.
READY_LINE = "The database accepts queries."
# With such names, even the oldest Vite refuses to serve these files.
PASSWORD_FILE, SHELL_FILE = ".env.password", ".env"


def is_builtin(cmd: str) -> bool:
    return cmd.startswith(PREFIX)


def database_folder(project: str, kind: str) -> Path:
    """It holds the server's data, its lock and its password.

    The name `.git` does what no setting of ours could: watchers skip it, Vite refuses to serve from it, and
    Git neither adds such a path nor checks one out, so no clone can bring a database that seems to be ours.
    """
    return Path(project, ".nursery", ".git", kind)


def data_folder(project: str, kind: str) -> Path:
    """It exists only once the database is whole."""
    return database_folder(project, kind) / "data"


def is_behind_link(project: str, kind: str) -> bool:
    """A link may lead to another checkout's data, or out of the project. A clone can bring such a link."""
    data = data_folder(os.path.realpath(project), kind)
    return Path(os.path.realpath(data)) != data


def password_reference(kind: str) -> str:
    """What stands for that database's password in a service's variables."""
    return f"${{PASSWORD_{kind.upper()}}}"


def with_password(value: str, kind: str, password: str) -> str:
    return value.replace(password_reference(kind), quote(password, safe="") if "://" in value else password)
