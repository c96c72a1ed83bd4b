"""Deno. It fetches its dependencies as it starts, so there is nothing to install."""

import re
from typing import Any

from msgspec.structs import replace

from actors.model.problem import problem
from actors.project.folder import Folder
from actors.project.formats import read_json
from actors.project.frameworks import SCRIPT, Framework, Reload
from actors.project.stacks.listening import port_in, with_port_from
from actors.project.stacks.stack import App, Stack

_MANIFESTS = ("deno.json", "deno.jsonc")
_ENTRIES = ("main.ts", "server.ts", "main.tsx", "main.js", "app.ts")
_SERVES = re.compile(r"\bserve\(|\.listen\(|\$fresh/")
_EXPORTS_HANDLER = re.compile(r"export default (?:\{\s*(?:async )?fetch|app\b)")

# The watcher runs the program again within the same process.
_WATCHED = Reload("in place", SCRIPT, lag=0.5, read_once=(".env",))
_UNWATCHED = Reload("new process", SCRIPT)
_OWN: dict[str, Any] = {"port": "", "port_flags": (), "reads_variable": True, "own_program": True}

# `deno serve` takes its flags only before the file, so none can be added at the end.
_FRAMEWORKS = (
    Framework("deno serve --watch", ("deno serve --watch*",), 8000, _WATCHED, "", ("--port",)),
    Framework("deno serve", ("deno serve",), 8000, _UNWATCHED, "", ("--port",)),
    Framework("deno run --watch", ("deno --watch*",), None, _WATCHED, unless=("test", "fmt", "lint"), **_OWN),
    Framework("deno run", ("deno run",), None, _UNWATCHED, **_OWN),
)


def _find(folder: Folder) -> list[App]:
    if not (manifest := folder.first(*_MANIFESTS)):
        return []
    tasks = read_json(folder, manifest, comments=True).get("tasks")
    tasks = tasks if isinstance(tasks, dict) else {}
    if task := next((name for name in ("dev", "start", "serve") if name in tasks), None):
        app, line = App(folder, f"deno task {task}", manifest), str(tasks[task])
        source = "".join(folder.head(word) for word in line.split()[:50] if word.endswith(SCRIPT))
        if _SERVES.search(source):
            return [_on_its_port(app, source)]
        if re.search(r"\bdeno serve\b", line):
            return [
                replace(
                    app, own_port=port_in(line, r"--port[ =](\d+)") or 8000, keeps_port="$PORT" not in line
                )
            ]
        return [
            app if folder is folder.survey.top else replace(app, offer=problem("unknown-task", task=task))
        ]
    for file in _ENTRIES:
        # Without a task, nothing says what the program may do. It gets what a server needs.
        flags = "--watch --allow-net --allow-read --allow-env"
        if _SERVES.search(source := folder.head(file)):
            return [_on_its_port(App(folder, f"deno run {flags} {file}", file), source)]
        if _EXPORTS_HANDLER.search(source):
            return [
                App(folder, f"deno serve {flags} --host 127.0.0.1 --port $PORT {file}", file, own_port=8000)
            ]
    return []


def _on_its_port(app: App, source: str) -> App:
    app = with_port_from(source, app)
    if app.own_port or not re.search(r"Deno\.serve\((?!\{)", source):
        return replace(app, own_port=app.own_port or 8000)
    # `Deno.serve` takes its address from this variable, unless the program gives it one.
    return replace(app, own_port=8000, env={"DENO_SERVE_ADDRESS": "tcp:127.0.0.1:$PORT"})


STACK = Stack(
    name="Deno", manifests=_MANIFESTS, frameworks=_FRAMEWORKS, toolchain={"deno": "Deno"}, find=_find
)
