"""`logs` with `wait`: until a line comes or matches, or the service ends."""

from collections.abc import Awaitable, Callable

import trio
from msgspec.structs import replace

from actors.fleet.messages import Logs
from actors.fleet.subscription import Subscription
from actors.fleet.views import Service


async def wait_for_lines(
    read: Callable[[Logs], Awaitable[Service]], events: Subscription, wish: Logs, seconds: float
) -> Service:
    """A match that is there already ends the wait, and so does any line after `since`."""
    first = latest = await read(wish)
    if (
        not first.alive
        or not seconds
        or (first.log and (wish.grep or (wish.since and first.cursor != wish.since)))
    ):
        return first
    events.logs_of, pending = (first.id,), (first.log or ())[-1:] if first.log_unfinished else ()
    with trio.move_on_after(seconds) as waiting:
        while latest.alive:
            await events.wait()
            latest = await read(replace(wish, key=first.id, since=latest.cursor or 0))
            if latest.log and (latest.log != pending or latest.cursor != first.cursor):
                break
    service = await read(wish)
    return service.noting(in_vain(wish, seconds)) if waiting.cancelled_caught else service


def in_vain(wish: Logs, seconds: float) -> str:
    """The note on a wait that has run out."""
    return f"no {'matching' if wish.grep else 'new'} line came in {seconds:g} s"
