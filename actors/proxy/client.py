"""One client's connection. Its requests are passed on one at a time, each by an `Exchange`.

What the proxy answers itself is rare and ends the connection, so that is plain trio on the same socket.
"""

import logging
import socket
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from actors.proxy import pages
from actors.proxy.exchange import Exchange
from actors.proxy.polling import Poller
from actors.proxy.request import OWN_PATH, parse
from actors.proxy.route import Route, Routes
from actors.proxy.tab.endpoints import answer_own_path
from actors.proxy.wire import Wire
from actors.runtime.errors import Refusal
from actors.static.limits import HEAD_SECONDS, IDLE_SECONDS
from actors.static.request import Heads, Rejection

Job = Callable[[trio.SocketStream], Awaitable[None]]

logger = logging.getLogger(__name__)


class Client:
    def __init__(
        self,
        sock: socket.socket,
        address: str,
        poller: Poller,
        routes: Routes,
        tasks: trio.Nursery,
        crowd: "set[Client]",
    ) -> None:
        """It is a member of `crowd` while it is open."""
        self.poller = poller
        self.tasks = tasks
        self.heads = Heads()
        self.wire = Wire(sock, poller, self)
        self._address = address.encode()
        self._routes = routes
        self._route: Route | None = None
        self._exchange: Exchange | None = None
        self._head_due: float | None = None
        self._moved_at = trio.current_time()
        self._crowd = crowd
        crowd.add(self)

    def received(self, data: bytes) -> None:
        if self._exchange:
            self._exchange.upload(data)
        else:
            self.heads.unread += data
            self._next_request()

    def drained(self) -> None:
        if self._exchange:
            self._exchange.client_drained()

    def ended(self, error: OSError | None) -> None:
        if self._exchange and not error:
            self._exchange.client_ended()
        else:
            self.abort()

    def abort(self) -> None:
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.release()
        if not self.wire.closed:
            self.wire.close(reset=exchange is not None)
            self._leave()

    def go_on(self) -> None:
        """The exchange is over, and its answer sent."""
        self._exchange = None
        self.wire.resume()
        if self.heads.unread:
            self._next_request()
        if self.wire.at_end and not self._exchange:
            self.abort()

    def take_unread(self) -> bytes:
        unread, self.heads.unread = self.heads.unread, b""
        return unread

    def hand_over(self, job: Job) -> None:
        """End the connection with this."""
        exchange, self._exchange = self._exchange, None
        if exchange:
            exchange.release()
        self.tasks.start_soon(self._finish, self.wire.detach(), job)

    def check_time(self, now: float) -> None:
        wire, patience = self.wire, self._exchange.patience if self._exchange else IDLE_SECONDS
        if wire.moved or patience is None:
            wire.moved, self._moved_at = False, now
        if self._head_due and now >= self._head_due and not wire.closed:
            self._refuse(Rejection(408, f"the request took more than {HEAD_SECONDS:g} s to arrive"))
        elif patience and now - self._moved_at >= patience:
            self.abort()

    def _next_request(self) -> None:
        try:
            if (head := self.heads.take()) is None:
                if self.heads.unread:
                    self._head_due = self._head_due or trio.current_time() + HEAD_SECONDS
                return
            self._head_due, request = None, parse(head, self._address)
        except Rejection as rejection:
            self._refuse(rejection)
            return
        if (route := self._routes[request.subdomain]) is not self._route:
            self._visit(route)
        if request.target.startswith(OWN_PATH):
            self.hand_over(partial(answer_own_path, route, request, self.heads.unread, self.tasks))
        else:
            self._exchange = Exchange(self, request, route)
            self._exchange.begin()

    def _refuse(self, rejection: Rejection) -> None:
        self.hand_over(partial(pages.send, pages.refusal(rejection)))

    async def _finish(self, sock: socket.socket, job: Job) -> None:
        try:
            with sock:
                await job(trio.SocketStream(trio.socket.from_stdlib_socket(sock)))
        except (OSError, Refusal, trio.BrokenResourceError, trio.TooSlowError):
            pass
        except Exception:  # A bug that one client meets must not end the others.
            logger.exception("a connection of the proxy failed")
        finally:
            self._leave()

    def _visit(self, route: Route | None) -> None:
        if self._route:
            self._route.visitors -= 1
            self._route.left_at = trio.current_time()
        self._route = route
        if route:
            route.visitors += 1

    def _leave(self) -> None:
        self._visit(None)
        self._crowd.discard(self)
