"""The proxy actor. It takes the port when that is free, and loads the server at the first connection."""

import errno
import socket
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import trio

from actors.fleet.messages import FleetMessage
from actors.peers.discovery import live_peers
from actors.peers.proxy_port import claim_on_port
from actors.peers.wire import ask_peer
from actors.registry.ports import is_free
from actors.runtime.errors import Refusal
from actors.runtime.mailbox import Mailbox, Request
from actors.runtime.supervision import background, supervise
from actors.service.messages import Drain, Unused
from actors.settings import Settings
from actors.static.limits import MAX_CONNECTIONS

if TYPE_CHECKING:
    from actors.proxy.server import Server

# Neither a lock nor a port tells anybody when it becomes free.
TAKEOVER_POLL = 0.25

ProxyMessage = Drain | Unused


async def proxy(
    inbox: Mailbox[ProxyMessage], settings: Settings, nursery_id: str, fleet: Mailbox[FleetMessage]
) -> None:
    await supervise(inbox, lambda: _Proxy(settings, nursery_id, fleet).run(inbox))


class _Proxy:
    def __init__(self, settings: Settings, nursery_id: str, fleet: Mailbox[FleetMessage]) -> None:
        self._settings = settings
        self._id = nursery_id
        self._fleet = fleet
        self._claim = claim_on_port(settings)
        self._held_since: float | None = None
        self._server: Server | None = None

    async def run(self, inbox: Mailbox[ProxyMessage]) -> None:
        async with background() as tasks:
            if self._settings.proxy_port:
                tasks.start_soon(self._hold)
            await inbox.answer_concurrently(self._handle)

    async def _handle(self, message: ProxyMessage) -> object:
        if self._held_since is None and (holder := self._claim.holder()) not in (None, self._id):
            for peer in (it for it in live_peers(self._settings.peer_dir) if it.id == holder):
                request: Request[Any] = message
                return await ask_peer(peer, request)
        route = self._server.routes.get(message.subdomain) if self._server else None
        if isinstance(message, Drain):
            if route:
                await route.drain()
            return None
        if self._held_since is None or (route and route.visitors):
            return 0.0
        return trio.current_time() - (route.left_at if route else self._held_since)

    async def _hold(self) -> None:
        while (taken := self._try_to_take()) is None:
            await trio.sleep(TAKEOVER_POLL)
        held, listeners = taken
        with held:
            self._held_since = trio.current_time()
            await _wait_first_client(listeners)
            from actors.proxy.server import Server

            self._server = Server(self._settings, self._fleet)
            await self._server.serve(listeners)

    def _try_to_take(self) -> tuple[ExitStack, list[socket.socket]] | None:
        """A port that a stranger has is not claimed, since the claim tells others that names work."""
        port = self._settings.proxy_port
        with suppress(Refusal, OSError), ExitStack() as held:
            if self._claim.holder() is None and is_free(port):
                self._claim.take(self._id)
                held.callback(self._claim.release)
                listeners = [held.enter_context(_listen(socket.AF_INET, "127.0.0.1", port))]
                try:
                    listeners.append(held.enter_context(_listen(socket.AF_INET6, "::1", port)))
                except OSError as error:
                    if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # No IPv6.
                        raise
                return held.pop_all(), listeners
        return None


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    listener = socket.create_server((address, port), family=family, backlog=MAX_CONNECTIONS)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted sockets inherit this.
    listener.setblocking(False)
    return listener


async def _wait_first_client(listeners: list[socket.socket]) -> None:
    async def wait(listener: socket.socket) -> None:
        await trio.lowlevel.wait_readable(listener)
        waits.cancel_scope.cancel()

    async with trio.open_nursery() as waits:
        for listener in listeners:
            waits.start_soon(wait, listener)
