"""The nursery's side of a worktree's database: the command that runs it, and its password for the dependents.

A row holds only a reference such as `${PASSWORD_POSTGRES}`. The password itself stays beside the data.
"""

import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from actors.model.builtin import (
    PASSWORD_FILE,
    PREFIX,
    SHELL_FILE,
    database_folder,
    passwords_named,
    with_password,
)
from actors.model.spec import Row
from actors.process.tree import Command
from actors.registry.projects import project_root
from actors.runtime.errors import Refusal

# The gateway gives the launcher the sentences for its problems.
LAUNCHER_MODULE = "gateway.database_server"
# A clean stop first writes all changed pages to the disk.
MIN_GRACE = 10.0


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


async def with_passwords(
    row: Row, variables: Mapping[str, str], read: Callable[[str], Awaitable[bytes]]
) -> dict[str, str]:
    """`read` reads a file as the service's sandbox allows."""
    filled = dict(variables)
    for kind in passwords_named(*row.env.values()):
        password = (await read(_password_file(row, kind))).decode(errors="replace").replace("\0", "")
        filled |= {name: with_password(filled[name], kind, password) for name in row.env}
    return filled


def _password_file(row: Row, kind: str) -> str:
    here, top = Path(os.path.realpath(row.dir)), project_root(row)
    around = [str(folder) for folder in (here, *here.parents) if folder.is_relative_to(top)]
    for project in [row.found.root, *around] if row.found else around:
        if os.path.exists(file := database_folder(project, kind) / PASSWORD_FILE):
            return str(file)
    raise Refusal("database/no-password", name=kind)
