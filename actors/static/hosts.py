"""Which `Host` names a site answers to. Any other may be a page that rebound its name to loopback."""

import math
import re
from contextlib import suppress

import trio

from actors.desktop.tailscale import Published, Route
from actors.runtime.errors import NoAnswer
from actors.runtime.mailbox import Mailbox

_LOOPBACK = re.compile(r"127(?:\.\d{1,3}){3}|(?:[\w-]+\.)*localhost|\[::1\]")
# However many foreign names arrive, the Tailscale reader is asked no more often than this.
REFRESH_SECONDS = 1.0


def is_loopback(host: str | None) -> bool:
    """No browser leaves the host out, so such a request is not a rebound page's."""
    return host is None or _LOOPBACK.fullmatch(host) is not None


class Hosts:
    def __init__(self, tailscale: Mailbox[Published]) -> None:
        self._tailscale = tailscale
        self._published: frozenset[str] = frozenset()
        self._expiry = -math.inf
        self._asking = trio.Lock()

    def allows(self, host: str | None, insist: bool) -> bool | None:
        """None if that takes a `refresh`; with `insist`, the last names known decide."""
        if is_loopback(host):
            return True
        return host in self._published if insist or trio.current_time() < self._expiry else None

    async def refresh(self) -> None:
        async with self._asking:
            if trio.current_time() >= self._expiry:
                routes: tuple[Route, ...] = ()
                with suppress(NoAnswer):
                    routes = await self._tailscale.ask(Published())
                self._published = frozenset(route.host for route in routes)
                self._expiry = trio.current_time() + REFRESH_SECONDS
