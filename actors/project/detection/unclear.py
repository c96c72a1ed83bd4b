"""The refusal for a folder in which several things fit."""

from collections.abc import Sequence

from actors.project.drafts import call
from actors.project.folder import Folder
from actors.project.found import SEVERAL
from actors.runtime.errors import Refusal

MAX_NAMED = 8


class Unclear(Refusal):
    """It ends a finding only if nothing else is found."""

    def __init__(self, folder: Folder, things: str, names: Sequence[str], suggested: str) -> None:
        super().__init__(SEVERAL(folder=folder.label, things=things, names=listed(names), call=suggested))


def register_call(folder: Folder, cmd: str) -> str:
    return call("register", folder, cmd=cmd)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(it[:80] for it in names[:MAX_NAMED]) + more
