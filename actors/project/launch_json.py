"""Reading .claude/launch.json, in which Claude Code keeps the servers of its preview."""

import json
import re
from functools import partial
from typing import Annotated, Any

import msgspec

from actors.model.problem import problem
from actors.project import shell
from actors.project.folder import Folder, first_few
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
DEFAULT_PORT = 3000

_LOCAL_URL = re.compile(r"http://(?:localhost|127\.0\.0\.1)(?::([1-9]\d{0,3}|[1-5]\d{4}))?(/(?!.*\.\.)\S*)?")


class _Configuration(msgspec.Struct, rename="camel"):
    name: str
    runtime_executable: str = ""
    runtime_args: list[str | int] = []
    program: str = ""
    args: list[str | int] = []
    cwd: str = ""
    env: Variables = {}
    env_file: str = ""
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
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
                if unknown := [key for key in entry if key not in _Configuration.__struct_encode_fields__]:
                    top.survey.note(problem("launch-keys-unused", name=name, keys=first_few(unknown)))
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
    url = _LOCAL_URL.fullmatch(given.url)
    if given.url and not url:
        top.survey.note(problem("launch-url-unused", name=given.name, url=given.url))
    port = given.port if given.port is not None else int((url and url[1]) or DEFAULT_PORT)
    fields: dict[str, Any] = {"origin": FILE, "declared": True, "own_port": port or None}
    fields["path"] = url[2] if url and url[2] not in (None, "/") else ""
    fields["env_file"] = given.env_file and folder.path_to(top / filled(given.env_file))
    env = as_strings(given.env)
    if given.auto_port or not port:
        env.pop("PORT", None)
        return as_server(given.name, folder, cmd, env=env, **fields)
    top.survey.note(problem("launch-fixed-port", name=given.name, port=port))
    return as_written(given.name, folder, cmd, env={"PORT": str(port)} | env, **fields)
