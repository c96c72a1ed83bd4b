"""Writing to the terminal that is a nursery's host."""

import os
import sys

import trio

from actors.fleet.messages import ListServices
from actors.fleet.views import Service
from actors.host.control import OpenControl
from actors.root import Root
from gateway.cli.output import inert

# Whoever has stopped the last service still needs an answer, and `down` goes on to the finished tasks.
LINGER = 1.5


def is_ours(service: Service) -> bool:
    return service.owner is not None and service.owner.pid == os.getpid()


async def running_here(root: Root) -> list[Service]:
    return [it for it in (await root.fleet.ask(ListServices())).services if it.alive and is_ours(it)]


def going_on(others: list[Service]) -> str:
    return inert(f"Going on for {', '.join(it.name for it in others)} (Ctrl-C to stop)")


async def say(*lines: str) -> None:
    await write("".join(f"{it}\n" for it in lines))


async def write(text: str) -> None:
    if text:
        # A terminal that is paused, or a pipe that nobody reads, must not hold up the nursery.
        await trio.to_thread.run_sync(lambda: print(text, end="", flush=True), abandon_on_cancel=True)


async def panel_url(root: Root) -> str:
    # Whatever is not a terminal may be a file, which a sandboxed command could read.
    return (await root.control.ask(OpenControl(full=sys.stdout.isatty()))).panel_url
