"""The services of the app that a folder has besides its package.json."""

from typing import Any

from actors.project.folder import Folder
from actors.project.found import FoundService, SeveralFound, as_server, as_written, start_call
from actors.project.stacks import STACKS
from actors.project.stacks.stack import App, SeveralApps


def other_services(folder: Folder) -> list[FoundService]:
    """Ask each stack in turn. Raises `SeveralFound`."""
    try:
        apps = next(filter(None, (stack.find(folder) for stack in STACKS)), ())
    except SeveralApps as several:
        calls = {name: start_call(app.folder, app.cmd) for name, app in several.apps.items()}
        raise SeveralFound(folder, several.things, calls) from None
    return list(map(_service, apps))


def _service(app: App) -> FoundService:
    fields: dict[str, Any] = {"env": app.env, "own_port": app.own_port, "install": app.install}
    fields |= {"origin": app.folder.relative(app.file), "ready": app.ready}
    make = as_server if app.ready == "port" else as_written
    return make(app.name or app.folder.name, app.folder, app.cmd, **fields)
