"""What can be shown of a service, and the command that shows it on each system.

A sandboxed command can put anything into its directory, so no file there is ever *opened*: that would
run a script or an application outside the sandbox. Files are only selected in the file manager.
"""

import os
import string
from pathlib import PurePosixPath
from typing import Literal, assert_never
from urllib.parse import quote

import msgspec

from actors.runtime.errors import Cause, Refusal

Target = Literal["dir", "file", "url"]

NOT_FOUND = Cause("file-missing", "not found: {file}")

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
            raise Refusal("it has no address yet; start it first")
        return Place(target, url)
    path = os.path.abspath(directory)
    if target == "file":
        path = os.path.normpath(os.path.join(path, (entry or "index.html").lstrip("/")))
    if not (os.path.isdir if target == "dir" else os.path.exists)(path):
        raise Refusal(NOT_FOUND(file=path))
    return Place(target, path)


def openers(place: Place, platform: str) -> list[tuple[str, ...]]:
    """Commands to try in turn. A directory ends in a separator, so that no file can take its place."""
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
