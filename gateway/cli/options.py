"""The arguments and options that several subcommands have."""

from typing import Annotated

import typer

from actors.registry.reader import Reader
from actors.runtime.errors import Refusal
from actors.settings import Settings


def complete_service(incomplete: str) -> list[str]:
    try:
        rows = Reader(Settings.from_environment().registry_file).read().rows.values()
    except Refusal:
        return []
    names = [row.name for row in rows]
    # A shell would expand anything but a plain word.
    keys = (row.name if names.count(row.name) == 1 and _is_word(row.name) else row.id for row in rows)
    return [key for key in keys if key.startswith(incomplete) and _is_word(key)]


def _is_word(text: str) -> bool:
    return all(it.isalnum() or it in "-_." for it in text)


Key = Annotated[
    str, typer.Argument(metavar="SERVICE", help="Its name or id.", autocompletion=complete_service)
]
Directory = Annotated[str, typer.Argument(metavar="DIR", help="What to serve, or where to run CMD.")]
Cmd = Annotated[
    str | None,
    typer.Option(
        "--cmd", metavar="CMD", help="A shell command that listens on $PORT; put it in single quotes."
    ),
]
Wait = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, max=600, help="How long to wait until it is ready.")
]
UrlPath = Annotated[str | None, typer.Option(help="The URL path to open.")]
Entry = Annotated[str | None, typer.Option(metavar="FILE", help="A static site's index file.")]
Env = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable; can repeat.")]
EnvFile = Annotated[str | None, typer.Option(metavar="FILE", help="A dotenv file, relative to DIR.")]
After = Annotated[list[str] | None, typer.Option(metavar="SERVICE", help="Start that first; can repeat.")]
Ready = Annotated[
    str | None, typer.Option(metavar="WHEN", help="port, http:/path, log:TEXT, start, or exit for a task.")
]
AutoStart = Annotated[bool | None, typer.Option(help="Start it whenever a nursery starts.")]
Wake = Annotated[bool | None, typer.Option(help="Prompt its DSH session if it crashes.")]
WakeOn = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Prompt its DSH session at a line with this.")
]
KeepAlive = Annotated[bool | None, typer.Option(help="Start it again after a crash.")]
OnDemand = Annotated[
    bool | None, typer.Option(help="Start it at a request to its name; stop it when unused.")
]
Inject = Annotated[bool | None, typer.Option(help="Have its pages, by name, report errors and reload.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Profile = Annotated[
    str | None,
    typer.Option(
        "--profile", metavar="NAME", help="A DSH profile; by default web, and desktop if it exists."
    ),
]
