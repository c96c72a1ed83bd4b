"""A front end that has to reach another service, whose port is now an assigned one."""

import re
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from actors.project.commands import Run, follow
from actors.project.folder import Folder, Survey
from actors.project.found import FoundService
from actors.project.ports import config_of, lands
from actors.registry.rows import port_variable

_TOOLS = ("vite", "next", "nuxt", "astro", "webpack", "vue")
_PROXIES = ("src/setupProxy.js", "proxy.conf.js", "proxy.conf.mjs")
_SETTINGS = ("package.json", "proxy.conf.json", ".env", ".env.local", ".env.development")


def linked(survey: Survey, services: list[FoundService]) -> list[FoundService]:
    """One whose config reads another's PORT_<NAME> comes after it. One with the number in it gets a note."""
    runs = {it.name: follow(survey.folder(it.dir), it.cmd) for it in services}
    after = {it.name: it.after for it in services}
    for client in services:
        run = runs[client.name]
        folder = run.main().folder
        is_front_end = client.ready == "port" and folder.has("package.json")
        configs = _configs(folder) if is_front_end else []
        settings = [*configs, *_SETTINGS] if is_front_end and run.main().framework else []
        for other in (it for it in services if it.ready == "port" and it is not client):
            variable = port_variable(other.name)
            if _first_with(folder, configs, rf"\b{variable}\b"):
                after[client.name] += (other.name,)
            elif other.own_port != client.own_port and _has_moved(other, runs[other.name]):
                address = rf"(?:localhost|127\.0\.0\.1|tcp):{other.own_port}\b"
                fault = f"names port {other.own_port}, but {other.name} gets an assigned port"
                if file := _first_with(folder, settings, address):
                    survey.note(
                        f"{folder.shown(file)} {fault}; read process.env.{variable} in the framework's "
                        "config file, and call dev again"
                    )
                elif any(re.search(address, it.text) for it in run.programs()):
                    survey.note(
                        f"the command of {client.name} {fault}; write ${variable} there, "
                        f'and give {client.name} after: ["{other.name}"]'
                    )
    try:
        TopologicalSorter(after).prepare()
    except CycleError:
        return services
    return [replace(it, after=after[it.name]) for it in services]


def _configs(folder: Folder) -> list[str]:
    return [*filter(None, (config_of(folder, it) for it in _TOOLS)), *_PROXIES]


def _has_moved(service: FoundService, run: Run) -> bool:
    return bool(service.own_port) and "PORT" not in service.env and lands(run.main())


def _first_with(folder: Folder, files: list[str], pattern: str) -> str | None:
    return next((it for it in files if re.search(pattern, folder.glance(it))), None)
