"""Blocking work in threads."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

# From the first step of a start until its command runs, in seconds.
WAY_TO_A_FORK = 0.005

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def in_thread(look: Callable[[*Args], T], *args: *Args) -> T:
    """For work that only looks, so that a cancelled caller need not wait for it."""
    return await trio.to_thread.run_sync(look, *args, abandon_on_cancel=True)


async def give_way_to_a_start() -> None:
    """Call this before a thread's work that can wait.

    Each system call hands the interpreter to a busy thread, which makes the way to a fork a third longer.
    """
    await trio.sleep(WAY_TO_A_FORK)
