"""The private window in which pages are opened. It carries out the nursery's commands, and reports."""

import asyncio
import difflib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, cast
from urllib.parse import urlsplit

import msgspec
from playwright.async_api import Browser, BrowserContext, CDPSession, Dialog, Error, Page, Route

from actors.check.browser.protocol import (
    Command,
    Do,
    Finish,
    Leave,
    Open,
    PageError,
    Place,
    Seen,
    Storage,
    View,
    is_local,
    lacking_answers,
    origin_of,
)
from actors.check.browser.recording import DATA_TIMEOUT, MAX_ERRORS, Frame, Recording
from actors.check.browser.source_maps import Sources
from actors.check.browser.steps import do_step
from actors.runtime.errors import Refusal
from actors.service.cookies import Cookie
from actors.service.logs.traces import is_library

POLL_INTERVAL = 0.02
# The longest wait for the load event once the scripts have run, and for anything after a fault.
IDLE_TIMEOUT = 1.0
# The longest wait for a page that sets one short timer after another.
ANIMATION_TIMEOUT = 0.3
# The longest wait for a blank page to show something, and for a dev server to reload the page.
PAINT_TIMEOUT = 2.0
# A worker gives no sign that it has nothing left to do.
WORKER_TIME = 0.25
# The page's timers are run this far ahead, to see an error or a first paint that waits for a timer.
TIMERS_AHEAD = 3.0
# A page that has not answered for this long is in an endless loop.
STUCK_AFTER = 5.0
# The time for each of the things that are still done when the time is up: the outline, and finding lines.
REPORT_TIMEOUT = 1.5
MAX_FRAMES = 12

_SCRIPT = Path(__file__).with_name("page.js")
_HELPER = "window[Symbol.for('dsh-nursery')]"
_VITES_OWN = re.compile(r"/@vite/|/@react-refresh")


class Tab:
    def __init__(self, context: BrowserContext, storage: Storage) -> None:
        self._context = context
        # The tab, and the windows that it has opened. Steps go to the last.
        self._sessions: dict[Page, CDPSession] = {}
        self._session_storage = dict(storage.sessions)
        self._cookies: list[Cookie] = []
        self._recording = Recording()
        self._sources = Sources(self._download)
        self._view = View("")
        # Since when the page has owed us an answer.
        self._asked_at = float("inf")

    @classmethod
    async def create(cls, browser: Browser, storage: Storage, viewport: tuple[int, int]) -> Self:
        context = await browser.new_context(
            storage_state=cast(Any, {"cookies": [], "origins": storage.origins}),
            viewport={"width": viewport[0], "height": viewport[1]},
            ignore_https_errors=True,  # A dev server signs its own certificate.
            accept_downloads=False,
        )
        tab = cls(context, storage)
        await context.add_init_script(path=_SCRIPT)
        context.on("request", tab._recorded(Recording.on_request))
        context.on("response", tab._recorded(Recording.on_response))
        context.on("requestfinished", tab._recorded(Recording.on_request_finished))
        context.on("requestfailed", tab._recorded(Recording.on_request_failed))
        context.on("weberror", tab._recorded(Recording.on_web_error))
        context.on("dialog", tab._on_dialog)
        await tab._watch(await context.new_page())
        await tab._restore_session_storage()
        return tab

    async def close(self) -> None:
        await self._context.close()

    async def answer(self, command: Command) -> Seen | Storage:
        if isinstance(command, Leave):
            return await self._leave()
        failure, outline, screenshot = None, list[tuple[str, str]](), b""
        unfinished: Literal["", "late", "stuck", "crashed"] = ""
        await self._set_cookies(command.cookies)
        try:
            async with asyncio.timeout(command.deadline - time.time()):
                match command:
                    case Open():
                        await self._open(command)
                    case Do():
                        await self._do(command)
                    case Finish():
                        outline, screenshot = await self._finish(command)
        except Refusal as refusal:
            failure = refusal.problem
        except TimeoutError:
            unfinished = "stuck" if time.monotonic() - self._asked_at > STUCK_AFTER else "late"
        except Error:
            if not self._recording.has_crashed:
                raise
        if self._recording.has_crashed:
            unfinished = "crashed"
        if unfinished == "late":
            with suppress(TimeoutError, Error):
                async with asyncio.timeout(REPORT_TIMEOUT):
                    outline, screenshot = await self._picture(screenshot=False)
        with suppress(TimeoutError, Error):
            await asyncio.wait_for(
                self._look_up_details(), REPORT_TIMEOUT if unfinished else 2 * REPORT_TIMEOUT
            )
        self._cookies = cast(list[Cookie], await self._context.cookies())
        recording = self._recording
        return Seen(
            self._view,
            recording.all_exchanges(),
            [error for error, _ in recording.all_errors()],
            [block for block, _ in recording.blocks],
            recording.dialogs,
            self._cookies,
            failure,
            unfinished,
            outline,
            screenshot,
            recording.last_call,
        )

    @property
    def _page(self) -> Page:
        return [page for page in self._sessions if not page.is_closed()][-1]

    def _recorded(self, record: Callable[[Recording, Any], None]) -> Callable[[Any], None]:
        """The listeners last longer than a visit's recording."""
        return lambda event: record(self._recording, event)

    async def _watch(self, page: Page) -> None:
        """Playwright passes on neither the place of a syntax error, nor what CORS or a CSP blocks."""
        page.on("websocket", self._recorded(Recording.on_socket))
        page.on("crash", lambda _: setattr(self._recording, "has_crashed", True))
        session = self._sessions[page] = await self._context.new_cdp_session(page)
        session.on("Runtime.executionContextCreated", self._recorded(Recording.on_context))
        session.on("Runtime.exceptionThrown", self._recorded(Recording.on_exception))
        session.on("Runtime.exceptionRevoked", self._recorded(Recording.on_exception_revoked))
        session.on("Runtime.consoleAPICalled", self._recorded(Recording.on_console))
        session.on("Log.entryAdded", self._recorded(Recording.on_log_entry))
        session.on("Network.responseReceivedExtraInfo", self._recorded(Recording.on_raw_response))
        session.on("Audits.issueAdded", self._recorded(Recording.on_issue))
        await asyncio.gather(*(session.send(f"{domain}.enable") for domain in ("Runtime", "Log", "Audits")))

    async def _on_dialog(self, dialog: Dialog) -> None:
        """A person who has clicked "Delete" confirms it."""
        if dialog.message and len(self._recording.dialogs) < MAX_ERRORS:
            self._recording.dialogs.append(dialog.message[:500])
        with suppress(Error):
            await dialog.accept(dialog.default_value)

    async def _set_cookies(self, cookies: list[Cookie]) -> None:
        for cookie in self._cookies:
            if cookie not in cookies:
                await self._context.clear_cookies(
                    name=cookie["name"], domain=cookie["domain"], path=cookie["path"]
                )
        for cookie in cookies:
            if cookie not in self._cookies:
                with suppress(Error):  # The browser would not have taken it from the server either.
                    await self._context.add_cookies([cast(Any, cookie)])

    async def _open(self, command: Open) -> None:
        self._recording = Recording(command.silent_ports)
        self._sources, self._view = Sources(self._download), View(command.url)
        width, height = command.viewport
        if self._page.viewport_size != {"width": width, "height": height}:
            await self._page.set_viewport_size({"width": width, "height": height})
        if command.has_siblings:  # These events slow a page of many modules down.
            await self._sessions[self._page].send("Network.enable", {"maxTotalBufferSize": 0})
        await self._go(command.url)

    async def _go(self, url: str) -> None:
        self._recording.is_opening = True
        with suppress(Error):  # The recording has the request that has failed.
            await self._page.goto(url, wait_until="commit", timeout=0)
        await self._wait_until_idle()
        # Vite answers 504 for a dependency that it is still bundling, and then reloads the page.
        await self._wait_while(
            lambda: any(
                exchange.status == 504 and "/deps/" in exchange.url for exchange in self._recording.exchanges
            ),
            PAINT_TIMEOUT,
        )

    async def _do(self, command: Do) -> None:
        recording = self._recording
        recording.step, recording.step_began, recording.is_opening = command.number, time.time(), False
        if command.step.goto is not None:
            return await self._go(command.step.goto)
        began = time.monotonic()

        async def pause() -> bool:
            self._asked_at = time.monotonic()
            timeout = IDLE_TIMEOUT if recording.has_trouble else command.target_timeout
            if time.monotonic() - began > timeout and not self._is_overdue():
                return False
            await asyncio.sleep(2 * POLL_INTERVAL)
            return True

        try:
            await self._owed(do_step(self._page, command.step, pause, command.target_timeout))
        except Refusal:
            await self._look()
            raise
        return await self._wait_until_idle()

    def _is_overdue(self) -> bool:
        """Whether the page waits for a document, a script, or the answer to what a step has sent."""
        return any(
            exchange.kind in ("page", "script") or (exchange.method != "GET" and exchange.step)
            for exchange in self._recording.unanswered
        )

    async def _finish(self, command: Finish) -> tuple[list[tuple[str, str]], bytes]:
        recording = self._recording
        if self._page.workers:
            await asyncio.sleep(WORKER_TIME)
            await self._wait_until_idle()
        # A message that a step has brought up may go away on a timer, so the picture is taken first.
        picture = await self._picture(command.screenshot) if recording.step else None
        before = self._view
        # A timer may be the timeout of a request that is still open.
        if not recording.has_trouble and not recording.unanswered:
            with suppress(Error):
                if await self._evaluate(f"{_HELPER}?.runTimers({1000 * TIMERS_AHEAD})"):
                    await self._wait_until_idle()
        await self._wait_while(lambda: self._view.is_blank and not recording.has_trouble, PAINT_TIMEOUT)
        await self._wait_while(
            lambda: (
                (self._view.is_blank or self._view.is_loading)
                and any(exchange.kind == "data" for exchange in recording.unanswered)
                and not recording.has_trouble
            ),
            float("inf"),
        )
        await self._wait_while(
            lambda: bool(lacking_answers(recording.exchanges)) and not recording.has_trouble,
            command.answer_timeout,
        )
        # After a script has failed to compile, the overlay gives the cause.
        await self._wait_while(
            lambda: (
                not self._view.overlay
                and any("/@vite/client" in exchange.url for exchange in recording.exchanges)
                and any(
                    exchange.kind == "script" and exchange.status == 500 for exchange in recording.exchanges
                )
            ),
            IDLE_TIMEOUT,
        )
        return picture if picture and self._view == before else await self._picture(command.screenshot)

    async def _wait_while(self, condition: Callable[[], bool], timeout: float) -> None:
        until = time.monotonic() + timeout
        while condition() and time.monotonic() < until:
            await asyncio.sleep(POLL_INTERVAL)
            await self._wait_until_idle()

    async def _wait_until_idle(self) -> None:
        """The page is idle when no request is awaited, and none has begun or ended during a look at it."""
        recording, busy_since, quiet_since = self._recording, time.monotonic(), float("inf")
        while True:
            now, activity = time.monotonic(), recording.activity
            for page in self._context.pages:
                if page not in self._sessions and not recording.is_opening:
                    with suppress(Error):
                        await self._watch(page)
            # A page that polls or animates is never idle, so the wait for each of the two has a limit.
            is_polling = now - busy_since > DATA_TIMEOUT
            if self._is_overdue():
                busy_since = now
            elif is_polling or not recording.is_waiting:
                state, is_busy = await self._look()
                if state == "loading" or self._is_overdue():
                    busy_since = now
                elif is_polling or activity == recording.activity:
                    quiet_since = min(quiet_since, now)
                    if now - quiet_since > (ANIMATION_TIMEOUT if state == "complete" else IDLE_TIMEOUT):
                        return
                    if state == "complete" and not is_busy:
                        return
            await asyncio.sleep(POLL_INTERVAL / 4)

    async def _look(self) -> tuple[str, bool]:
        """Updates the view. Returns the document's `readyState`, and whether a timer is about to fire."""
        try:
            answer = await self._evaluate(f"{_HELPER}?.look()")
        except Error:
            if self._recording.has_crashed or not self._context.pages:
                raise
            return "loading", True  # The page is being replaced.
        if answer is None:  # This is no HTML document, or it is the browser's own page for an error.
            self._view = View(self._page.url)
            return "complete", False
        self._view = msgspec.convert(answer["view"], View)
        return answer["state"], answer["isBusy"]

    async def _evaluate(self, expression: str) -> Any:
        """Playwright's own `evaluate` first loads a large script into each page."""
        options = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        answer = await self._owed(self._sessions[self._page].send("Runtime.evaluate", options))
        return answer["result"].get("value")

    async def _owed(self, answer: Any) -> Any:
        self._asked_at = time.monotonic()
        result = await answer
        self._asked_at = float("inf")
        return result

    async def _picture(self, screenshot: bool) -> tuple[list[tuple[str, str]], bytes]:
        while True:
            try:
                outline = await self._evaluate(f"{_HELPER}?.outline()") or []
                image = await self._page.screenshot(timeout=0) if screenshot else b""
                return outline, image
            except Error as error:
                if not re.search("navigat|context", error.message):
                    return [], b""
                await self._wait_until_idle()

    async def _look_up_details(self) -> None:
        recording = self._recording
        for error, frames in recording.all_errors():
            if frames and not error.url:
                error.url, error.places = frames[0].url, await self._own_places(frames)
                await self._read_line(error, frames[0])
        for block, frames in recording.blocks:
            block.places = block.places or await self._own_places(frames)
        while recording.refusals:
            exchange, response = recording.refusals.pop()
            with suppress(Error, UnicodeDecodeError):
                exchange.refusal = "" if exchange.is_html else " ".join((await response.text())[:200].split())
        for exchange in recording.exchanges:
            # The browser does not report the status of an answer that it rejects for its media type.
            if exchange.url in recording.rejected and exchange.status is None and is_local(exchange.url):
                again = await self._context.request.get(exchange.url)
                exchange.status = again.status
                exchange.is_html = again.headers.get("content-type", "").startswith("text/html")
            if is_local(importer := recording.importers.pop(exchange.url, "")) and is_local(exchange.url):
                name = urlsplit(exchange.url).path.rpartition("/")[2]
                lines = (await self._sources.text(importer)).split("\n")
                found = [
                    Frame(importer, number, line.find(name))
                    for number, line in enumerate(lines)
                    if name in line
                ]
                exchange.places = await self._own_places(found[:1])

    async def _own_places(self, frames: list[Frame]) -> tuple[Place, ...]:
        places: list[Place] = []
        for frame in frames[:MAX_FRAMES]:
            is_tool = is_library(frame.url) or _VITES_OWN.search(frame.url)
            if len(places) < 2 and frame.url.startswith("http") and is_local(frame.url) and not is_tool:
                place = await self._sources.original(*frame)
                if not is_library(place[0]):
                    places.append(place)
        return tuple(places)

    async def _read_line(self, error: PageError, frame: Frame) -> None:
        if error.how == "logged" or not is_local(frame.url) or is_library(frame.url):
            return
        text = await self._sources.text(frame.url)
        line = "".join(text.split("\n")[frame.line : frame.line + 1])
        error.line = line[max(0, frame.column - 100) : frame.column + 100]
        if undefined := re.match(r"ReferenceError: (\w{4,}) is not defined", error.message):
            name = undefined[1].lower()
            names = {*re.findall(r"\w+", text), *(await self._evaluate("Object.keys(window)") or ())}
            others = {other.lower() for other in (*names, "console")} - {
                name,
                f"{name}s",
                name.removesuffix("s"),
            }
            error.is_misspelt = bool(difflib.get_close_matches(name, others, cutoff=0.85))

    async def _download(self, url: str) -> str:
        """A document is never requested again, because that may change something on the server."""
        with suppress(Error, UnicodeDecodeError):
            if document := self._recording.documents.get(url.partition("#")[0]):
                return await document.text()
            if url.endswith(".map") or any(
                exchange.url == url and exchange.kind == "script" for exchange in self._recording.exchanges
            ):
                return await (await self._context.request.get(url, max_redirects=0)).text()
        return ""

    async def _leave(self) -> Storage:
        """A page that stayed open would go on sending requests. The next visit must not get a cached file."""
        tab, session = next(iter(self._sessions.items()))
        for window in self._context.pages:
            if window is not tab:
                await window.close()
        self._sessions = {tab: session}
        visited = {origin_of(url) for url in self._recording.documents if is_local(url)}
        if origin_of(tab.url) in visited:
            self._session_storage[origin_of(tab.url)] = await self._evaluate("({...sessionStorage})") or {}
        state = await self._context.storage_state(indexed_db=True)
        # If the page leaves by itself, its process stays, with the scripts that it has compiled.
        if tab.url != "about:blank":
            async with tab.expect_event("framenavigated", lambda _: tab.url == "about:blank", timeout=0):
                await self._evaluate("location.replace('about:blank')")
        if self._recording.may_be_cached:
            await session.send("Network.clearBrowserCache")
        if self._context.service_workers:
            for origin in visited:
                kinds = "service_workers,cache_storage"
                await session.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": kinds})
        return Storage(cast(Any, state["origins"]), self._session_storage)

    async def _restore_session_storage(self) -> None:
        async def answer_empty(route: Route) -> None:
            await route.fulfill(body="", content_type="text/html")

        for origin, items in self._session_storage.items():
            if items:
                await self._page.route("**", answer_empty)
                await self._page.goto(origin)
                store = "(items) => items.forEach((item) => sessionStorage.setItem(...item))"
                await self._page.evaluate(store, [list(item) for item in items.items()])
                await self._page.goto("about:blank")
                await self._page.unroute("**")
