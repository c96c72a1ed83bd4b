"""The nursery's side of a worktree's database: the command that runs it, and its password for the dependents.

A row holds only a reference such as `${PASSWORD_POSTGRES}`. The password itself stays beside the data.
"""

import os
import re
import shlex
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from actors.model.builtin import (
    KINDS,
    PASSWORD_FILE,
    PREFIX,
    SHELL_FILE,
    database_folder,
    password_reference,
    with_password,
)
from actors.model.spec import Row
from actors.process.tree import Command
from actors.registry.projects import project_root
from actors.registry.rows import port_variable
from actors.runtime.errors import Refusal

# The gateway gives the launcher the sentences for its problems.
LAUNCHER_MODULE = "gateway.database_server"
# A clean stop first writes all changed pages to the disk.
MIN_GRACE = 10.0

# A sandboxed session can write the shell file, so it must not pass LD_PRELOAD or its like to another service.
_PART_OF_AN_ADDRESS = re.compile(
    r"\w{0,80}(?:HOST|NAME|SERVER|PORT|USER|PASS|PASSWORD|PWD|DB|DATABASE|DIALECT|ENGINE|CONNECTION|TYPE"
    r"|CLIENT|DRIVER|_POSTGRES|_REDIS)="
    r"|\w{0,80}(?:UR[LI]\w{0,80}|DSN|BROKER|BACKEND|LOCATION|STRING)=(?:p[og]|redis|valkey)"
)

# Reads a file as the service's sandbox allows.
Read = Callable[[str], Awaitable[bytes]]


def builtin_command(cmd: str, cwd: str, env: dict[str, str], grace: float) -> Command:
    """No shell reads the command, because its arguments come from the project's files."""
    try:
        words = shlex.split(cmd)
    except ValueError as error:
        raise Refusal("database/command-invalid", reason=str(error)) from None
    return Command(
        (sys.executable, "-E", "-P", "-m", LAUNCHER_MODULE, *words), cwd, env, max(grace, MIN_GRACE)
    )


def shell_file(row: Row) -> str:
    """The file with the variables for this built-in command's database, as a word of the shell."""
    kind = row.cmd.removeprefix(PREFIX).partition(" ")[0]
    return shlex.quote(str(database_folder(row.dir, kind) / SHELL_FILE))


async def with_database_variables(row: Row, own: Mapping[str, str], read: Read) -> dict[str, str]:
    """Fill in the passwords that the row's `env` refers to, and add the variables that `dev` would have."""
    variables = dict(own)
    for kind in KINDS:
        if any(password_reference(kind) in value for value in row.env.values()):
            if (file := _file_of(row, kind, PASSWORD_FILE)) is None:
                raise Refusal("database/no-password", name=kind)
            password = _text(await read(file))
            variables |= {name: with_password(variables[name], kind, password) for name in row.env}
        elif not row.found and kind in row.after and (file := _file_of(row, kind, SHELL_FILE)):
            given, port = _exported(_text(await read(file))), port_variable(kind)
            # A service of that name may be the user's own, and a row with its own address keeps it.
            if given.get(port) == own.get(port) and given.keys().isdisjoint(row.env):
                variables = given | variables
    return variables


def _file_of(row: Row, kind: str, name: str) -> str | None:
    here, top = Path(os.path.realpath(row.dir)), project_root(row)
    around = [str(folder) for folder in (here, *here.parents) if folder.is_relative_to(top)]
    projects = [row.found.root, *around] if row.found else around
    return next(filter(os.path.exists, (str(database_folder(one, kind) / name) for one in projects)), None)


def _text(content: bytes) -> str:
    return content.decode(errors="replace").replace("\0", "")


def _exported(script: str) -> dict[str, str]:
    with suppress(ValueError):
        pairs = (word.partition("=") for word in shlex.split(script) if _PART_OF_AN_ADDRESS.match(word))
        return {name: value for name, _, value in pairs}
    return {}
