"""Telling a static site's tabs which files have changed. The files are watched only while one is open."""

import json
import logging
import threading
import time
from collections.abc import Awaitable, Callable

import trio

from actors.proxy.tab.watching import Scan, scans
from actors.runtime.supervision import background
from actors.static.limits import IDLE_SECONDS
from actors.static.request import Rejection

# A tab only needs to know whether all that has changed is style sheets.
MAX_NAMED = 100
# Between looks at whether the site is still there, and in the same folder.
ROW_PACE = 1.0

logger = logging.getLogger(__name__)


class Site:
    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}

    async def attend(
        self,
        root_now: Callable[[], Awaitable[str | None]],
        head: bytes,
        query: bytes,
        stream: trio.SocketStream,
        tasks: trio.Nursery,
    ) -> None:
        """Until the tab closes, or the site is gone or has moved.

        `query` says, in epoch milliseconds, when the tab's page was asked for.
        """
        from wsproto import ConnectionType, WSConnection, events, utilities

        if not (query.isdigit() and len(query) < 16):
            raise Rejection(400, "the query must be the time at which the page was loaded")
        if (root := await root_now()) is None:
            raise Rejection(404, "only a static site's tabs are told of changes")
        talk = WSConnection(ConnectionType.SERVER)
        try:
            talk.receive_data(head)
            await stream.send_all(talk.send(events.AcceptConnection()))
        except utilities.ProtocolError as error:
            raise Rejection(400, f"malformed WebSocket request: {error}") from None

        async def tell(files: list[str], until: float) -> None:
            named = sorted(files, key=lambda it: it.endswith(".css"))[:MAX_NAMED]
            text = json.dumps({"until": until * 1000 + 1, "files": named})
            with trio.fail_after(IDLE_SECONDS):
                await stream.send_all(talk.send(events.TextMessage(text)))

        async def follow() -> None:
            seen, loaded = await watch.wait_next(None), int(query) / 1000
            # A time in the future is another machine's, and would have the page reload without end.
            files = [it for it, changed in seen.files.items() if loaded < changed <= time.time()]
            while True:
                if files:
                    await tell(files, max(seen.began, *(seen.files.get(it, 0) for it in files)))
                before, seen = seen, await watch.wait_next(seen)
                files = list({it for it, _ in seen.files.items() ^ before.files.items()})

        async def follow_row() -> None:
            while (now := await root_now()) == root:
                await trio.sleep(ROW_PACE)
            if now is not None:
                await tell([""], time.time())
            meanwhile.cancel_scope.cancel()

        if root not in self._watches:
            self._watches[root] = _Watch()
            tasks.start_soon(self._watches[root].run, root)
        watch = self._watches[root]
        watch.tabs += 1
        try:
            async with background() as meanwhile:
                meanwhile.start_soon(follow)
                meanwhile.start_soon(follow_row)
                await stream.receive_some()  # All that a tab ever says is that it closes.
        finally:
            watch.tabs -= 1
            if not watch.tabs:
                self._watches.pop(root).stop.set()


class _Watch:
    def __init__(self) -> None:
        self.tabs = 0
        self.stop = threading.Event()
        self._scan: Scan | None = None
        self._changed = trio.lowlevel.ParkingLot()

    async def run(self, root: str) -> None:
        def follow() -> None:
            for scan in scans(root, self.stop):
                trio.from_thread.run_sync(self._publish, scan)

        try:  # On a thread of its own, so that open tabs do not use up those for short jobs.
            await trio.to_thread.run_sync(follow, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
        except Exception:  # The site is served all the same.
            logger.exception("cannot watch a static site")
        finally:
            self.stop.set()

    async def wait_next(self, seen: Scan | None) -> Scan:
        while self._scan is None or self._scan is seen:
            await self._changed.park()
        return self._scan

    def _publish(self, scan: Scan) -> None:
        self._scan = scan
        self._changed.unpark_all()
