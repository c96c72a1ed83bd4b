"""The paths under `/__nursery/`, which the proxy answers itself for the scripts in `tab/`."""

import json
from typing import TypeVar

import msgspec
import trio

from actors.fleet.messages import Report
from actors.fleet.views import Service
from actors.net.http import HEAD_TIMEOUT, Rejection
from actors.proxy import fallback, pages
from actors.proxy.parsing import OWN_PATH, Request
from actors.proxy.reports import MAX_REPORT, cleaned
from actors.proxy.route import Route, takes_requests
from actors.runtime.threads import in_thread
from actors.service.logs.traces import OLD_PAGE

T = TypeVar("T")

_FALLBACK_SCRIPT, _REPORT_SCRIPT, _RELOAD_SCRIPT, _WAITING_SCRIPT = (
    (pages.TAB_FILES / f"{name}.js").read_text(encoding="utf-8")
    for name in ("fallback", "report", "reload", "waiting")
)


async def serve_own_path(
    route: Route, request: Request, unread: bytes, tasks: trio.Nursery, stream: trio.SocketStream
) -> None:
    async def current_root() -> str | None:
        service = await route.refresh()
        return service.dir if service and service.inject and service.kind == "static" else None

    service, method = await route.refresh(), request.method
    if service is None:
        return await pages.send(pages.unavailable(request, None), stream)
    path, _, query = request.target.removeprefix(OWN_PATH).partition(b"?")
    # A tab's query says in epoch milliseconds when the page last loaded code.
    loaded_at = int(query) / 1000 if query.isdigit() and len(query) < 16 else None
    media_type, text, cause = pages.TEXT, "", None
    try:
        match path:
            case b"state":
                media_type = pages.JSON
                text = json.dumps({"up": takes_requests(service), **pages.explanation(service)})
            case b"waiting.js":
                media_type, text = pages.JAVASCRIPT, _WAITING_SCRIPT
            case b"tab.js":
                media_type = pages.JAVASCRIPT
                if service.inject:  # A cached page may request the script after `inject` was switched off.
                    text = (
                        _FALLBACK_SCRIPT
                        + _REPORT_SCRIPT
                        + (_RELOAD_SCRIPT if service.kind == "static" else "")
                    )
            case b"report" | b"call" | b"changes" if not request.is_same_origin():
                raise Rejection(403, "only the service's own pages may request this path")
            case b"report" if method == b"POST" and service.inject:
                await _log(
                    route, service, request, await _read(list[str], request, unread, stream), loaded_at
                )
                cause = await fallback.after_error(route, service)
            case b"call" if method == b"POST" and service.inject:
                call = await _read(fallback.Call, request, unread, stream)
                cause = await fallback.after_call(route, service, request, call)
            case b"changes" if request.websocket and loaded_at is not None:
                return await route.reloader.serve_tab(current_root, request.head, loaded_at, stream, tasks)
            case _:
                raise Rejection(404, f"the proxy reserves {OWN_PATH.decode()}, and has no such path there")
    except Rejection as rejection:
        return await pages.send(pages.error(rejection, method), stream)
    fields = pages.fallback_field(request, service) if cause and takes_requests(service) else b""
    return await pages.send(pages.response(200, media_type, text, method, fields), stream)


async def _log(
    route: Route, service: Service, request: Request, texts: list[str], loaded_at: float | None
) -> None:
    from actors.check.imports import last_code_edit  # These are large, and many tabs report nothing.
    from actors.proxy.frames import with_source_lines

    host = request.host.decode()
    lines = [line for text in texts for line in text.splitlines() if line.strip()]
    if not (lines := route.report_limit.admit(lines, trio.current_time())):
        return
    async with route.report_lock:
        if takes_requests(service):
            lines = await with_source_lines(lines, f"http://{host}", service.url)
        lines = cleaned(lines, host)
        if loaded_at is not None and loaded_at < await in_thread(last_code_edit, service.dir):
            lines = [OLD_PAGE + line for line in lines]
        await route.fleet.ask(Report(service.id, tuple(lines)))


async def _read(kind: type[T], request: Request, body: bytes, stream: trio.SocketStream) -> T:
    """Read the JSON body of a request. Raises `Rejection`."""
    if request.length is None or request.length > MAX_REPORT:
        raise Rejection(413, f"a report needs a Content-Length of at most {MAX_REPORT // 1024} KiB")
    with trio.fail_after(HEAD_TIMEOUT):
        while len(body) < request.length and (more := await stream.receive_some()):
            body += more
    try:
        return msgspec.json.decode(body[: request.length], type=kind)
    except ValueError as error:
        raise Rejection(400, f"malformed report: {error}") from None
