"""Starting a browser or file manager. It belongs to the user: it outlives us and holds none of our pipes."""

import os
import subprocess
import sys
from pathlib import Path

import trio

from actors.desktop.places import Place, openers
from actors.process.tree import NOT_INHERITED
from actors.runtime.errors import Cause, Refusal
from actors.sandbox.programs import NEUTRAL_DIRECTORY, find_program, not_found, trusted_environment

# An opener that fails does so at once. One that is still there after this long has become the browser.
VERDICT_PATIENCE = 2.0

CANNOT_OPEN = Cause("cannot-open", "could not open: {place} ({detail})")

_REAPER = Path(__file__).with_name("reaper.py")


async def show(place: Place, reapers: trio.Nursery) -> None:
    """Raises `Refusal` if nothing could show it. Cancelling `reapers` leaves what was started running."""
    for name, *arguments in openers(place, sys.platform):
        try:
            if (program := find_program(name)) is None:
                cause = not_found(name)
            elif code := await _start(program, arguments, reapers):
                cause = f"{name} exited with code {code}"
            else:
                return
        except OSError as error:
            cause = f"{name}: {error.strerror}"
    raise Refusal(CANNOT_OPEN(place=place.address, detail=cause))


async def _start(program: str, arguments: list[str], reapers: trio.Nursery) -> int:
    """The opener's exit code, or 0 if it has none to give."""
    env = {name: value for name, value in trusted_environment().items() if name not in NOT_INHERITED}
    if sys.platform == "win32":
        # Explorer splits at an unquoted comma, and exits with 1 whatever happened.
        quoted = (f'"{it}"' if os.path.isabs(it) and it[0] != "/" else it for it in (program, *arguments))
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
        opener = await trio.lowlevel.open_process(
            " ".join(quoted), cwd=NEUTRAL_DIRECTORY, env=env, creationflags=flags
        )
        reapers.start_soon(opener.wait)
        return 0
    reaper = await trio.lowlevel.open_process(
        [sys.executable, "-I", "-S", _REAPER, program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=NEUTRAL_DIRECTORY,
        env=env,
        start_new_session=True,
    )
    reapers.start_soon(reaper.wait)
    assert reaper.stdout is not None
    async with reaper.stdout:
        with trio.move_on_after(VERDICT_PATIENCE):
            return int(await reaper.stdout.receive_some() or 1)
    return 0
