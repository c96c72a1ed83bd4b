"""Rust servers, alone or in a Cargo workspace."""

import re
from typing import Any

from msgspec.structs import replace

from actors.model.problem import problem
from actors.project import shell
from actors.project.folder import Folder
from actors.project.formats import read_toml
from actors.project.frameworks import TEMPLATES, Framework, Reload
from actors.project.stacks.listening import port_in, with_port_from
from actors.project.stacks.stack import App, Stack, Step, only_one

# The limits on the crates of a workspace, and on the files that are read of each crate.
MAX_CRATES, MAX_SOURCES = 100, 12

_MANIFEST = "Cargo.toml"
_SERVES = re.compile(
    r"\b(?:axum|warp)::serve\(|\bServer::(?:bind|http|new)\(|\bHttpServer::new\(|\bTcpListener::bind\("
    r"|\brocket::(?:build|custom)\(|\baxum_server::bind|\bloco_rs::cli\b"
)
_SERVER_FILE = re.compile(r"(?:lib|mod|serve|server|startup|app|http|web|api|args|cli|config|bind)(?:\.rs)?")

# Templates are compiled in, or read once.
_RELOAD = Reload(
    "new process",
    (".rs", _MANIFEST, ".tera", ".hbs", *TEMPLATES),
    built_from=r"^(?!(?:.*/)?target/).*(?:\.rs$|\.toml$|\btemplates/)",
)
_OWN: dict[str, Any] = {"port": "", "port_flags": (), "reads_variable": True, "own_program": True}

_FRAMEWORKS = (
    Framework("Loco", ("cargo loco start",), 5150, _RELOAD),
    Framework("Cargo", ("cargo run", "cargo watch *run*", "cargo leptos watch"), None, _RELOAD, **_OWN),
)


def _find(folder: Folder) -> list[App]:
    top = folder.survey.top
    outer = (around.head(_MANIFEST) for around in folder.upwards[1:] if top.contains(around))
    if not folder.has(_MANIFEST) or any("[workspace]" in manifest for manifest in outer):
        return []
    apps = {app.name: app for crate in _crates(folder) for app in _servers(crate, folder)}
    return only_one(problem("rust-servers"), apps)


def _crates(root: Folder) -> list[Folder]:
    crates = [root]
    match read_toml(root, _MANIFEST):
        case {"workspace": {"default-members": list(patterns)}} | {"workspace": {"members": list(patterns)}}:
            for pattern in map(str, patterns[:MAX_CRATES]):
                crates += (root / pattern[:-1]).subfolders() if pattern.endswith("*") else [root / pattern]
    own = (crate for crate in crates if not re.search(r"\b(?:example|test|bench|xtask)", root.path_to(crate)))
    return [crate for crate in dict.fromkeys(own) if crate.has(_MANIFEST)][:MAX_CRATES]


def _servers(crate: Folder, root: Folder) -> list[App]:
    """They run in the workspace's folder, from which their relative paths usually count."""
    if not crate.first("src/main.rs", "src/bin") and "[[bin]]" not in crate.head(_MANIFEST):
        return []
    manifest = read_toml(crate, _MANIFEST)
    package = manifest.get("package")
    if not isinstance(package, dict) or crate.has("tauri.conf.json"):
        return []
    programs = _programs(crate, manifest, str(package.get("name")))
    default = str(package.get("default-run", ""))
    chosen = {default: programs[default]} if default in programs else programs
    sources = {name: _program_source(crate, file) for name, file in chosen.items()}
    serving = {name: source for name, source in sources.items() if _SERVES.search(source)}
    if not serving and _SERVES.search(library := _server_source(crate / "src")):
        mains = [name for name, file in chosen.items() if file == "src/main.rs"] or list(chosen)
        serving = {name: sources[name] + library for name in mains}
    apps = []
    for name, source in serving.items():
        flags = ["-p", str(package.get("name"))] if crate is not root else []
        flags += ["--bin", name] if len(chosen) > 1 else []
        app = App(root, shell.join(["cargo", "run", *flags]), root.path_to(crate / _MANIFEST), name)
        apps.append(_as_its_framework_runs(app, crate, source + _server_source(crate / "src")))
    return apps


def _programs(crate: Folder, manifest: dict[str, Any], package: str) -> dict[str, str]:
    """The name and the main file of each binary."""
    by_file = {"src/main.rs": package} if crate.has("src/main.rs") else {}
    by_file |= {f"src/bin/{file}": file.removesuffix(".rs") for file in (crate / "src/bin").files}
    by_file |= {f"src/bin/{name}/main.rs": name for name in (crate / "src/bin").subfolder_names}
    for target in manifest["bin"] if isinstance(manifest.get("bin"), list) else ():
        match target:
            case {"name": str(name), "path": str(path)}:
                by_file[path.removeprefix("./")] = name
    return {name: file for file, name in list(by_file.items())[:MAX_SOURCES]}


def _program_source(crate: Folder, file: str) -> str:
    """A binary with a folder of its own has its modules there."""
    has_folder = file.endswith("/main.rs") and file != "src/main.rs"
    return crate.head(file) + (_server_source(crate / file / "..") if has_folder else "")


def _server_source(modules: Folder) -> str:
    """Those of a folder's modules in which a server is usually set up."""
    places = [modules, *(inner for inner in modules.subfolders() if _SERVER_FILE.fullmatch(inner.name))]
    files = [(place, file) for place in places for file in place.files if _SERVER_FILE.fullmatch(file)]
    return "".join(place.head(file).partition("#[cfg(test)]")[0] for place, file in files[:MAX_SOURCES])


def _as_its_framework_runs(app: App, crate: Folder, source: str) -> App:
    manifest = crate.head(_MANIFEST)
    if "loco_rs::cli" in source:
        return replace(app, cmd="cargo loco start")
    if "metadata.leptos]" in manifest + app.folder.head(_MANIFEST):
        port = port_in(manifest, r'site-addr ?= ?"[^"\n:]*:(\d+)') or 3000
        env = {"LEPTOS_SITE_ADDR": "127.0.0.1:$PORT"}
        return replace(app, cmd="cargo leptos watch", env=env, own_port=port)
    if "rocket::" in source:
        port = port_in(app.folder.head("Rocket.toml"), r"(?m)^port ?= ?(\d+)") or 8000
        return replace(app, env={"ROCKET_PORT": "$PORT"}, own_port=port)
    has_subcommands = re.search(r"Subcommand|\bParser\b.{0,80}\n(?:#.{0,200}\n){0,5}(?:pub )?enum ", source)
    if has_subcommands and (variant := re.search(r"(?m)^ +(Server?)(?:[,(]| \{)", source)):
        app = replace(app, cmd=f"{app.cmd} -- {variant[1].lower()}")
    return with_port_from(source, app)


def _migrations(folder: Folder) -> list[Step]:
    tools = {"sqlx": "sqlx migrate run", "diesel": "diesel migration run"}
    used = (cmd for tool, cmd in tools.items() if re.search(rf"\b{tool}\b", folder.head(_MANIFEST)))
    return [Step(folder, cmd) for cmd in used if folder.has("migrations")]


STACK = Stack(
    name="Rust",
    manifests=(_MANIFEST,),
    frameworks=_FRAMEWORKS,
    toolchain={"cargo": "Rust"},
    find=_find,
    migrations=_migrations,
)
