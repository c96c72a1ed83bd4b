"""Go."""

import re
from itertools import islice

from actors.model.problem import problem
from actors.project import shell
from actors.project.folder import Folder
from actors.project.frameworks import Framework, Reload
from actors.project.stacks.stack import App, SeveralApps, Stack

# The limit on the programs in the folder `cmd`, and on the files of each program.
MAX_GO_SOURCES = 30

_GO_MAIN = re.compile(r"^package main\b", re.MULTILINE)
_GO_LISTENS = re.compile(r"\bListenAndServe|\bhttp\.Serve|\b(?:gin\.Default|gin\.New|echo\.New|fiber\.New)\(")
_GO_ROUTERS = re.compile(r"gin-gonic/gin|labstack/echo|gofiber/fiber|go-chi/chi|gorilla/mux")
_GO_SERVER_NAMES = ("server", "api", "web")

_FRAMEWORKS = (
    # The program is the project's own, so it reads PORT only by convention.
    Framework(
        "Go", ("go run",), None, Reload("new process", (".go",)), port="", port_flags=(), reads_variable=True
    ),
)


def _find(folder: Folder) -> list[App]:
    if not folder.has("go.mod"):
        return []
    candidates = [folder, folder / "cmd", *islice((folder / "cmd").subfolders(), MAX_GO_SOURCES)]
    mains = {place: source for place in candidates if (source := _go_program(place))}
    servers = [place for place, source in mains.items() if _GO_LISTENS.search(source)]
    servers = servers or [place for place in mains if place.name in _GO_SERVER_NAMES]
    if not servers and _GO_ROUTERS.search(folder.head("go.mod")):
        servers = list(mains)
    paths = ["." if place is folder else f"./{folder.path_to(place)}" for place in servers]
    apps = {path: App(folder, f"go run {shell.quote(path)}", "go.mod") for path in paths}
    if len(apps) > 1:
        raise SeveralApps(problem("go-servers"), apps)
    return list(apps.values())


def _go_program(folder: Folder) -> str:
    files = [file for file in folder.files if file.endswith(".go") and not file.endswith("_test.go")]
    sources = map(folder.head, sorted(files, key=lambda file: file != "main.go")[:MAX_GO_SOURCES])
    # A code generator beside a library is a `package main` that is never built.
    return "".join(text for text in sources if _GO_MAIN.search(text) and "go:build ignore" not in text)


STACK = Stack(name="Go", manifests=("go.mod",), frameworks=_FRAMEWORKS, find=_find)
