"""Blocking work that only looks, so that a cancelled caller need not wait for it."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

T = TypeVar("T")
Args = TypeVarTuple("Args")


async def in_thread(look: Callable[[*Args], T], *args: *Args) -> T:
    return await trio.to_thread.run_sync(look, *args, abandon_on_cancel=True)
