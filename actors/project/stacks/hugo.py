"""Hugo."""

import re

from actors.project.folder import Folder
from actors.project.frameworks import CONTENT, WEB, Framework, Reload
from actors.project.stacks.stack import App, Stack

_CONFIGS = ("hugo.toml", "hugo.yaml", "hugo.json", "config/_default/hugo.toml")

_FRAMEWORKS = (
    Framework("Hugo", ("hugo server", "hugo serve"), 1313, Reload("in place", WEB + CONTENT, lag=0.7)),
)


def _find(folder: Folder) -> list[App]:
    config = folder.first(*_CONFIGS)
    # Other generators use the older name too, but only Hugo has archetypes, or spells the key `baseURL`.
    older = folder.first("config.toml", "config.yaml", "config/_default/config.toml")
    if older and (folder.has("archetypes") or re.search(r"(?m)^baseURL\b", folder.head(older))):
        config = config or older
    return [App(folder, "hugo server", config)] if config else []


STACK = Stack(name="Hugo", manifests=_CONFIGS, frameworks=_FRAMEWORKS, find=_find)
