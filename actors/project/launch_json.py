"""Reading .claude/launch.json, in which Claude Code keeps the servers of its preview."""

import json
import re
from functools import partial
from typing import Annotated

import msgspec

from actors.model.problem import problem
from actors.project import shell
from actors.project.folder import Folder
from actors.project.formats import InvalidField, broken, line_of, locating_errors, read_json, read_text
from actors.project.found import (
    FoundService,
    Variables,
    as_server,
    as_strings,
    as_written,
    check_name,
    converted,
    existing_folder,
)
from actors.project.stacks.venvs import in_venv

FILE = ".claude/launch.json"


class _Configuration(msgspec.Struct, rename="camel"):
    name: str
    runtime_executable: str = ""
    runtime_args: list[str | int] = []
    program: str = ""
    args: list[str | int] = []
    cwd: str = ""
    env: Variables = {}
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 3000
    auto_port: bool = True
    url: str = ""


def read(top: Folder) -> list[FoundService]:
    entries, text = read_json(top, FILE, comments=True).get("configurations"), read_text(top, FILE)

    def line_of_key(entry: object, key: str) -> int:
        name = json.dumps(entry.get("name") if isinstance(entry, dict) else "", ensure_ascii=False)
        return line_of(text, '"configurations"', rf'"name"\s*:\s*{re.escape(name)}', key and f'"{key}"')

    if not isinstance(entries, list):
        raise broken(top, FILE, line_of(text, '"configurations"'), problem("launch-needs-list"))
    services: dict[str, FoundService] = {}
    for entry in entries:
        with locating_errors(top, FILE, partial(line_of_key, entry)):
            configuration: _Configuration = converted(entry, _Configuration)
            check_name(name := configuration.name, services)
            if configuration.runtime_executable or configuration.program:
                services[name] = _service(top, configuration)
            elif configuration.url:
                top.survey.note(problem("launch-only-url", name=name, file=FILE))
            else:
                raise InvalidField("launch-needs-program", name=name)
    return list(services.values())


def _service(top: Folder, given: _Configuration) -> FoundService:
    def filled(text: str | int) -> str:
        return str(text).replace("${workspaceFolder}", top.path)

    folder = existing_folder(top, filled(given.cwd), "cwd")
    argv = [given.runtime_executable or "node", *given.runtime_args]
    argv += [given.program, *given.args] if given.program else []
    executable, *arguments = map(filled, argv)
    # The file holds arguments, not a shell line, so the port is the only variable that is expanded.
    quoted = (word if word in ("$PORT", "${PORT}") else shell.quote(word) for word in arguments)
    cmd = in_venv(folder, " ".join([shell.quote_program(executable), *quoted]))
    env, port = as_strings(given.env), given.port or None
    if given.auto_port or not port:
        env.pop("PORT", None)
        return as_server(given.name, folder, cmd, env=env, own_port=port, origin=FILE, declared=True)
    top.survey.note(problem("launch-fixed-port", name=given.name, port=port))
    env = {"PORT": str(port)} | env
    return as_written(given.name, folder, cmd, env=env, own_port=port, origin=FILE, declared=True)
