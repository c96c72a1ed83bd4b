"""Showing a service's URL, folder or file in the user's browser or file manager.

The opened program belongs to the user: it outlives the nursery and holds none of its pipes.

A sandboxed command can put anything into its directory, so no file there is ever *opened*: that could run a
script or an application outside the sandbox. Files are only selected in the file manager.
"""

import os
import plistlib
import string
import subprocess
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal, assert_never
from urllib.parse import quote
from xml.parsers.expat import ExpatError

import msgspec
import trio

from actors.model.problem import Problem, problem
from actors.model.protocols import is_http
from actors.process.tree import NOT_INHERITED
from actors.runtime.errors import Refusal, reason_of
from actors.sandbox.programs import NEUTRAL_DIRECTORY, find_program, not_found, trusted_environment

Target = Literal["dir", "file", "url"]

# An opener that fails exits at once. One that still runs after this long is taken to be the browser itself.
FAILURE_TIMEOUT = 2.0

# macOS records the user's choice of a browser here. Without a record, the browser is Safari.
_LAUNCH_SERVICES = "Library/Preferences/com.apple.LaunchServices/com.apple.launchservices.secure.plist"
# How the bundle ids of browsers begin that are built on Chromium or Firefox.
_RESOLVING_BROWSERS = (
    "com.google.chrome",
    "org.chromium.",
    "com.microsoft.edgemac",
    "com.brave.",
    "com.vivaldi.",
    "com.operasoftware.",
    "company.thebrowser.",
    "org.mozilla.",
)

_REAPER = Path(__file__).with_name("reaper.py")
_SHOW_ITEMS = (
    "dbus-send",
    "--session",
    "--print-reply",
    "--dest=org.freedesktop.FileManager1",
    "/org/freedesktop/FileManager1",
    "org.freedesktop.FileManager1.ShowItems",
)


class Place(msgspec.Struct, frozen=True):
    """An absolute path, or an http address."""

    target: Target
    address: str


def place_of(target: Target, url: str, directory: str, entry: str) -> Place:
    if target == "url":
        if not url:
            raise Refusal("no-address")
        if not is_http(url):
            raise Refusal("not-http", url=url)
        return Place(target, url)
    path = os.path.abspath(directory)
    if target == "file":
        path = os.path.normpath(os.path.join(path, (entry or "index.html").lstrip("/")))
    if not (os.path.isdir if target == "dir" else os.path.exists)(path):
        raise Refusal("file-missing", file=path)
    return Place(target, path)


def browser_resolves_names(platform: str, home: Path) -> bool:
    """Whether the default browser resolves `*.localhost` by itself. Safari asks macOS, which may not."""
    if platform != "darwin":
        return True
    with suppress(OSError, ValueError, LookupError, ExpatError):
        for handler in plistlib.loads((home / _LAUNCH_SERVICES).read_bytes())["LSHandlers"]:
            if handler.get("LSHandlerURLScheme") == "http":
                return bool(handler["LSHandlerRoleAll"].lower().startswith(_RESOLVING_BROWSERS))
    return False


def openers(place: Place, platform: str) -> list[tuple[str, ...]]:
    """List the commands to try. A directory ends in a separator, so that no file of that name is opened."""
    address = place.address
    match place.target:
        case "url":
            url = quote(address, safe=string.punctuation.replace('"', ""))
            if platform == "win32":  # Explorer would split the address at `=` and `,`.
                return [("rundll32", "url.dll,FileProtocolHandler", url)]
            return [("open" if platform == "darwin" else "xdg-open", url)]
        case "dir" | "file" if platform == "darwin":  # A directory can be an application.
            return [("open", "-R", address)]
        case "dir" if platform == "win32":
            return [("explorer", address.rstrip("\\") + "\\")]
        case "file" if platform == "win32":
            return [("explorer", "/select,", address)]
        case "dir":
            return [("xdg-open", address.rstrip("/") + "/")]
        case "file":
            file = PurePosixPath(address)
            select = (*_SHOW_ITEMS, f"array:string:file://{quote(os.fsencode(file))}", "string:")
            return [select, *openers(Place("dir", str(file.parent)), platform)]
        case _:
            assert_never(place.target)


async def show(place: Place, reapers: trio.Nursery) -> None:
    """Raises `Refusal` if every opener fails. Cancelling `reapers` does not end the opened program."""
    cause: Problem | str
    for name, *arguments in openers(place, sys.platform):
        try:
            if (program := find_program(name)) is None:
                cause = not_found(name)
            elif code := await _start(program, arguments, reapers):
                cause = problem("opener-exited", program=name, exitCode=code)
            else:
                return
        except OSError as error:
            cause = problem("opener-failed", program=name, reason=reason_of(error))
    raise Refusal("cannot-open", place=place.address, detail=cause)


async def _start(program: str, arguments: list[str], reapers: trio.Nursery) -> int:
    """Start an opener, and return its exit code, or 0 if the code is not known."""
    env = {name: value for name, value in trusted_environment().items() if name not in NOT_INHERITED}
    if sys.platform == "win32":
        # Explorer splits at an unquoted comma, and exits with 1 whatever happened.
        words = (program, *arguments)
        quoted = (f'"{word}"' if os.path.isabs(word) and word[0] != "/" else word for word in words)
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
        with trio.move_on_after(FAILURE_TIMEOUT):
            return int(await reaper.stdout.receive_some() or 1)
    return 0
