"""What is known about a dev server: how it is called, is given a port, and loads an edit.

Each file of `stacks` has the rows of its own servers.
"""

from typing import Literal

import msgspec

from actors.model.problem import Problem

PYTHON = (".py",)
RUBY = (".rb", ".ru", ".erb")
SCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
COMPILED = (".go", ".rs", ".java", ".kt", ".cs", ".c", ".cpp", ".h", ".ex", ".swift")
TEMPLATES = (".html", ".jinja", ".jinja2", ".j2")
WEB = (*SCRIPT, ".html", ".vue", ".svelte", ".astro", ".mdx", ".css", ".scss", ".less")
CONTENT = (".md", ".njk", ".liquid", ".toml", ".yaml", ".yml")


class Reload(msgspec.Struct, frozen=True):
    """How a server loads an edit. A new process comes from a reloader, if the command has one."""

    way: Literal["in place", "new process", "new build"]
    # The endings of its source files.
    files: tuple[str, ...] = WEB
    # The seconds that it may need to notice an edit that it loads in place, such as that of a template.
    lag: float = 0.0
    # Whether it reads a template only once, unless it has a reloader.
    caches_templates: bool = False
    # Patterns of the files that it reads only as it starts, although it loads its source files in place.
    read_once: tuple[str, ...] = ()
    # If it is compiled as it starts: a regular expression for the paths of those `files` that go into it.
    built_from: str = ""


class Framework(msgspec.Struct, frozen=True):
    name: str
    # A program, and the words that its arguments must hold. A word may have a `*`.
    calls: tuple[str, ...]
    # Where it listens if it is given no port.
    default_port: int | None
    reload: Reload
    # The arguments that put it on the assigned port. If this is empty, it only reads the variable PORT.
    port: str = "--port $PORT"
    # The flags with which a command may already give it a port. "" stands for an argument without a flag.
    port_flags: tuple[str, ...] = ("--port", "-p")
    # Whether it takes its port from the variable PORT.
    reads_variable: bool = False
    # Whether it uses the last port if it is given two.
    last_port_wins: bool = True
    # Arguments with which it does not serve, such as `build`.
    unless: tuple[str, ...] = ()
    # The NAME of the file NAME.config.js that may set its port.
    config: str = ""
    # The file in which the app itself opens its port.
    entry: str = ""
    # Flags and variables that stop it from changing its port, prompting, detaching or opening a browser.
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    # What goes wrong without the first of `flags`, or without `env`, if that is worth a note.
    pitfall: Problem | None = None
    serves_files: bool = False
    # Whether it runs a program of the project's own. That may be no server, and may ignore PORT.
    own_program: bool = False
    # If it reads both `.env` and `.env.local`: the prefix of the variables that it passes to the app.
    dotenv_prefix: str | None = None
