"""Python. Its apps are found by reading source files, and never by importing them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from actors.model.problem import problem
from actors.project.folder import Folder
from actors.project.frameworks import PYTHON, Framework, Reload
from actors.project.shell import join
from actors.project.stacks.stack import App, SeveralApps, Stack
from actors.project.stacks.venvs import MANIFESTS, python_for

# The limit on a folder's own source files, and on its packages. Files with the usual names are always read.
MAX_SOURCES = 40

# The likelier names come first.
_ENTRIES = ("streamlit_app.py", "main.py", "app.py", "server.py", "api.py", "Home.py", "application.py")
_PACKAGE_ENTRIES = ("main.py", "app.py", "server.py", "api.py", "asgi.py", "wsgi.py", "__init__.py")
_SUBPACKAGES = ("app", "api", "server", "web")

_FRAMEWORK = re.compile(r"\b(FastAPI|Flask)\(")
_INSTANCE = re.compile(r"^(\w+) ?(?::[^=\n]{1,80})?= ?(?:\w+\.)?(?:FastAPI|Flask)\(", re.MULTILINE)
_MADE = re.compile(r"^(app|application) ?(?::[^=\n]{1,80})?= ?\w+\(", re.MULTILINE)
_FACTORY = re.compile(r"^def ((?:create|make|build|get)_app(?:lication)?)\(", re.MULTILINE)
_STREAMLIT = re.compile(r"^(?:import|from) streamlit\b", re.MULTILINE)

_FRAMEWORKS = (
    Framework(
        "Django",
        ("manage.py runserver", "django-admin runserver", "django runserver"),
        8000,
        Reload("new process", PYTHON, lag=1.05, caches_templates=True),
        port="$PORT",
        port_flags=("",),
        last_port_wins=False,
    ),
    Framework("FastAPI", ("fastapi dev", "fastapi run"), 8000, Reload("new process", PYTHON)),
    Framework("Uvicorn", ("uvicorn",), 8000, Reload("new process", PYTHON)),
    Framework("Flask", ("flask run",), 5000, Reload("new process", PYTHON, caches_templates=True)),
    Framework(
        "Gunicorn",
        ("gunicorn",),
        8000,
        Reload("new process", PYTHON),
        port="--bind 127.0.0.1:$PORT",
        port_flags=("--bind", "-b"),
        reads_variable=True,
        last_port_wins=False,
    ),
    Framework(
        "Streamlit",
        ("streamlit run",),
        8501,
        Reload("in place", PYTHON, lag=0.3),
        port="--server.port $PORT",
        port_flags=("--server.port",),
        flags=("--server.headless true", "--server.address localhost"),
        pitfall=problem("asks-for-email"),
    ),
    Framework(
        "http.server",
        ("http.server",),
        8000,
        Reload("in place"),
        port="$PORT",
        port_flags=("",),
        last_port_wins=False,
        serves_files=True,
    ),
)


class _App(NamedTuple):
    file: str
    # The module that must be installed, and Python's arguments.
    module: str
    arguments: tuple[str, ...]
    # The lowest rank wins. Two apps with that rank make the choice ambiguous.
    rank: int = 0


def _find(folder: Folder) -> list[App]:
    if "django" in folder.head("manage.py").lower():
        return [_started(folder, _App("manage.py", "django", ("manage.py", "runserver")))]
    apps = sorted(_apps(folder), key=lambda app: app.rank)
    best = {app.file: _started(folder, app) for app in apps if app.rank == apps[0].rank}
    if len(best) > 1:
        raise SeveralApps(problem("python-apps"), best)
    return list(best.values())


def _started(folder: Folder, app: _App) -> App:
    python, install = python_for(folder, app.module)
    name = (folder / "..").name if folder.name == "src" else folder.name
    return App(folder, f"{python} {join(app.arguments)}", app.file, name, install=install)


def _apps(folder: Folder) -> Iterator[_App]:
    """Find the apps that are imported from this folder, including those in its packages."""
    is_project = folder is folder.survey.top or folder.first(*MANIFESTS)
    if not is_project and _is_package(folder):
        return
    others = (
        [file for file in folder.files if file.endswith(".py") and file not in _ENTRIES] if is_project else []
    )
    for file in (*_ENTRIES, *others[:MAX_SOURCES]):
        if not file.startswith(("test_", "conftest")):
            yield from _app_in(folder, file, "", _ENTRIES.index(file) if file in _ENTRIES else 20)
    inner = [*folder.subfolders(), *(folder / "src").subfolders()] if is_project else [folder / "app"]
    packages = list(filter(_is_package, inner[: 10 * MAX_SOURCES]))[:MAX_SOURCES]
    nested = [outer / name for outer in packages for name in _SUBPACKAGES if outer.has(f"{name}/__init__.py")]
    for package in (*packages, *nested):
        path = folder.path_to(package)
        root = "src" if path.startswith("src/") and not folder.has("src/__init__.py") else ""
        for rank, file in enumerate(_PACKAGE_ENTRIES, start=30 if package in nested else 10):
            yield from _app_in(folder, f"{path}/{file}", root, rank)


def _is_package(folder: Folder) -> bool:
    """A folder without `__init__.py` is a package if its files import each other as one."""
    if not folder.name.isidentifier() or folder.name in ("test", "tests") or folder.first(*MANIFESTS):
        return False
    if folder.has("__init__.py"):
        return True
    sources = folder.head("main.py") + folder.head("app.py")
    return f"\nfrom {folder.name}." in f"\n{sources}" or "\nfrom ." in f"\n{sources}"


def _app_in(folder: Folder, file: str, root: str, rank: int) -> Iterator[_App]:
    """`root` is the subfolder from which the file is imported, such as `src`, or else empty."""
    source = folder.head(file)
    if not (framework := _FRAMEWORK.search(source)):
        if _STREAMLIT.search(source) and not file.endswith("__init__.py"):
            yield _App(file, "streamlit", ("-m", "streamlit", "run", file), rank)
        return
    instances = _INSTANCE.findall(source) or _MADE.findall(source)
    if not (names := instances or _FACTORY.findall(source)):
        return
    name = "app" if "app" in names else names[0]
    path = file.removesuffix(".py").removesuffix("/__init__")
    if framework[1] == "Flask":
        target = path if root else path.replace("/", ".")
        yield _App(file, "flask", ("-m", "flask", "--app", f"{target}:{name}", "run", "--reload"), rank)
    else:
        module = path.removeprefix(f"{root}/").replace("/", ".")
        flags = ("--reload", *(("--app-dir", root) if root else ()), *(() if instances else ("--factory",)))
        yield _App(file, "uvicorn", ("-m", "uvicorn", f"{module}:{name}", *flags), rank)


STACK = Stack(name="Python", manifests=(*MANIFESTS, "manage.py"), frameworks=_FRAMEWORKS, find=_find)
