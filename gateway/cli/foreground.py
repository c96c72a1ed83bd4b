"""Writing to the terminal that is a nursery's host."""

import os
import sys

import trio

from actors.fleet.views import Service
from actors.host.control import OpenControl
from actors.root import Root

# Whoever has stopped the last service still needs an answer, and `down` goes on to the finished tasks.
LINGER = 1.5


def is_ours(service: Service) -> bool:
    return service.owner is not None and service.owner.pid == os.getpid()


async def say(*lines: str) -> None:
    await write("".join(f"{it}\n" for it in lines))


async def write(text: str) -> None:
    if text:
        # A terminal that is paused, or a pipe that nobody reads, must not hold up the nursery.
        await trio.to_thread.run_sync(lambda: print(text, end="", flush=True), abandon_on_cancel=True)


async def panel_url(root: Root) -> str:
    # Whatever is not a terminal may be a file, which a sandboxed command could read.
    return (await root.control.ask(OpenControl(full=sys.stdout.isatty()))).panel_url
