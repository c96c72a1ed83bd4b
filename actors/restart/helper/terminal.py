"""The terminal that a host runs in, where the user is told if it does not come back there."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil


@contextmanager
def terminal_of(host: psutil.Process) -> Iterator[Callable[[str], None]]:
    """Gives a way to print there. It is held open, because a closed window's name goes to the next."""
    descriptor = None

    def tell(text: str) -> None:
        if descriptor is not None:
            with suppress(OSError):
                os.write(descriptor, f"\r\ndsh-nursery: {text}\r\n".encode())

    with ExitStack() as held:
        if sys.platform != "win32":
            with suppress(OSError, psutil.Error):
                if name := host.terminal():
                    descriptor = os.open(name, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
                    held.callback(os.close, descriptor)
        yield tell
