"""The static-file actor: it opens and closes sites, which go on serving if it crashes."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import assert_never

import trio

from actors.desktop.tailscale import Published
from actors.runtime.errors import Refusal
from actors.runtime.mailbox import Mailbox
from actors.runtime.supervision import background, supervise
from actors.static.cache import Cache
from actors.static.failures import Failures
from actors.static.hosts import Hosts
from actors.static.layout import Layout
from actors.static.listener import Crowd, Listener, listen
from actors.static.messages import CloseSite, NextFailures, OpenSite, StaticMessage
from actors.static.multiplexer import Multiplexer, TaskMultiplexer
from actors.static.responder import Responder
from actors.static.system import SendFile, send_file

if sys.platform == "linux":
    from actors.static.epoll import EpollMultiplexer as NativeMultiplexer
else:
    NativeMultiplexer = TaskMultiplexer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Means:
    """How sockets are waited on and files are sent."""

    multiplexer: Callable[[], Multiplexer]
    send_file: SendFile


NATIVE = Means(NativeMultiplexer, send_file)


async def static_files(
    inbox: Mailbox[StaticMessage], tailscale: Mailbox[Published], means: Means = NATIVE
) -> None:
    async with background() as tasks:
        await supervise(inbox, inbox.answer_concurrently, _Sites(tasks, Hosts(tailscale), means).handle)


@dataclass(frozen=True)
class _Site:
    failures: Failures
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    closed: trio.Event = field(default_factory=trio.Event)


class _Sites:
    def __init__(self, tasks: trio.Nursery, hosts: Hosts, means: Means) -> None:
        self._tasks = tasks
        self._hosts = hosts
        self._means = means
        self._cache = Cache(hosts)
        self._crowd = Crowd()
        self._open: dict[int, _Site] = {}

    async def handle(self, message: StaticMessage) -> tuple[str, ...] | None:
        match message:
            case OpenSite(port, root, entry, path):
                self._open_site(port, root, Layout(entry, path))
            case CloseSite(port):
                if site := self._open.pop(port, None):
                    site.scope.cancel()
                    await site.closed.wait()
            case NextFailures(port):
                if port not in self._open:
                    raise Refusal(f"no site is open on port {port}")
                return await self._open[port].failures.wait_lines()
            case _:
                assert_never(message)
        return None

    def _open_site(self, port: int, root: str, layout: Layout) -> None:
        responder = Responder(root, layout, self._hosts, self._cache)
        try:
            sockets = self._means.multiplexer()
            listener = Listener(listen(port), responder, self._crowd, self._means.send_file, sockets.add)
        except OSError as error:
            raise Refusal(f"cannot listen on port {port}: {error.strerror}") from None
        site = self._open[port] = _Site(responder.failures)
        self._tasks.start_soon(self._serve, site, sockets, listener, name=f"the site on port {port}")

    async def _serve(self, site: _Site, sockets: Multiplexer, listener: Listener) -> None:
        ending = "the site has been closed"
        try:
            with listener.socket, site.scope:
                await sockets.run(listener)
        except Exception as error:  # The site's service fails with this reason; the others go on.
            logger.exception("a static site crashed")
            ending = f"the site crashed with {error!r}; start it again"
        finally:
            site.failures.close(ending)
            site.closed.set()
