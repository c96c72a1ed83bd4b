"""The responses of the proxy itself: errors, the waiting page, and the paths under `/__nursery/`.

Anybody may request these. So they show no log and no file path, and they cannot change a service.
"""

import html
import json
import shlex
from http import HTTPStatus
from pathlib import Path
from string import Template

import trio

from actors.check.imports import last_code_edit
from actors.fleet.messages import Report
from actors.fleet.views import DONE, Service
from actors.net.http import HEAD_TIMEOUT, IDLE_TIMEOUT, LINGER_TIMEOUT, Rejection
from actors.proxy.parsing import OWN_PATH, Request
from actors.proxy.reports import MAX_REPORT, report_lines
from actors.proxy.route import Route, takes_requests
from actors.runtime.threads import in_thread
from actors.service.logs.traces import OLD_PAGE

TEXT, HTML, JAVASCRIPT = (f"text/{subtype}; charset=utf-8" for subtype in ("plain", "html", "javascript"))
JSON = "application/json"

_REPORT_SCRIPT, _RELOAD_SCRIPT, _WAITING_SCRIPT, _WAITING_PAGE = (
    (Path(__file__).parent / "tab" / name).read_text(encoding="utf-8")
    for name in ("report.js", "reload.js", "waiting.js", "waiting.html")
)


def _response(status: int, media_type: str, text: str, method: bytes) -> bytes:
    body = text.encode()
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {media_type}\r\n"
        f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
        "Connection: close\r\n\r\n"
    )
    return head.encode() + (b"" if method == b"HEAD" else body)


def error(rejection: Rejection, method: bytes = b"GET") -> bytes:
    return _response(rejection.status, TEXT, f"dsh-nursery: {rejection.reason}\n", method)


def failure(request: Request, status: int, reason: str) -> bytes:
    """An `EventSource` gets nothing: an error status ends it for good, but a lost connection does not."""
    is_transient = status >= 500 and request.is_event_source()
    return b"" if is_transient else error(Rejection(status, reason), request.method)


def unavailable(request: Request, service: Service | None, *, refused: bool = False) -> bytes:
    if service is None:
        unknown = f"no service is called {request.subdomain}.localhost; dsh-nursery list shows the names"
        return error(Rejection(404, unknown), request.method)
    texts = _explanation(service, refused)
    if not request.is_page_load():
        return failure(request, 503, "{headline}; run {command}".format_map(texts))
    texts["kind"] = "page" if request.method in (b"GET", b"HEAD") else "form"
    page = Template(_WAITING_PAGE).substitute({key: html.escape(text) for key, text in texts.items()})
    return _response(503, HTML, page, request.method)


def _explanation(service: Service, refused: bool = False) -> dict[str, str]:
    state, subcommand = _state_and_subcommand(service, refused)
    return {
        "headline": f"{service.name} {state}",
        "command": f"dsh-nursery {subcommand} {shlex.quote(service.id)}",
    }


def _state_and_subcommand(service: Service, refused: bool) -> tuple[str, str]:
    if takes_requests(service):
        return "is back", "logs"
    if service.waits_for_edit:
        return "has logged an error, and waits for an edit", "logs"
    if service.alive:
        starting = service.status == "starting" and not service.silent
        return "is still starting" if starting else "does not answer", "logs"
    if refused or (service.error and service.exit_code is None):
        return "could not be started", "start"
    if service.phase == DONE:
        return "is a task, and is done", "logs"
    if service.status == "stopped":
        return "is stopped", "start"
    return f"has crashed (exit code {service.exit_code})" if service.exit_code else "has exited", "start"


async def send(response: bytes, stream: trio.SocketStream) -> None:
    """Send the last response of a connection."""
    with trio.fail_after(IDLE_TIMEOUT):
        await stream.send_all(response)
    await stream.send_eof()
    with trio.move_on_after(LINGER_TIMEOUT):
        while await stream.receive_some():
            pass


async def own_path(
    route: Route, request: Request, unread: bytes, tasks: trio.Nursery, stream: trio.SocketStream
) -> None:
    async def current_root() -> str | None:
        service = await route.refresh()
        return service.dir if service and service.inject and service.kind == "static" else None

    service, method = await route.refresh(), request.method
    if service is None:
        return await send(unavailable(request, None), stream)
    path, _, query = request.target.removeprefix(OWN_PATH).partition(b"?")
    # A tab's query says in epoch milliseconds when the page last loaded code.
    loaded_at = int(query) / 1000 if query.isdigit() and len(query) < 16 else None
    media_type, text = TEXT, ""
    try:
        match path:
            case b"state":
                media_type, text = JSON, json.dumps({"up": takes_requests(service), **_explanation(service)})
            case b"waiting.js":
                media_type, text = JAVASCRIPT, _WAITING_SCRIPT
            case b"tab.js":
                media_type = JAVASCRIPT
                if service.inject:  # A cached page may request the script after `inject` was switched off.
                    text = _REPORT_SCRIPT + (_RELOAD_SCRIPT if service.kind == "static" else "")
            case b"report" | b"changes" if not request.is_same_origin():
                raise Rejection(403, "only the service's own pages may request this path")
            case b"report" if method == b"POST" and service.inject:
                lines = report_lines(await _read_report(request, unread, stream), request.host.decode())
                if lines := route.report_limit.admit(lines, trio.current_time()):
                    if loaded_at is not None and loaded_at < await in_thread(last_code_edit, service.dir):
                        lines = [OLD_PAGE + line for line in lines]
                    await route.fleet.ask(Report(service.id, tuple(lines)))
            case b"changes" if request.websocket and loaded_at is not None:
                return await route.reloader.serve_tab(current_root, request.head, loaded_at, stream, tasks)
            case _:
                raise Rejection(404, f"the proxy reserves {OWN_PATH.decode()}, and has no such path there")
    except Rejection as rejection:
        return await send(error(rejection, method), stream)
    return await send(_response(200, media_type, text, method), stream)


async def _read_report(request: Request, body: bytes, stream: trio.SocketStream) -> bytes:
    if request.length is None or request.length > MAX_REPORT:
        raise Rejection(413, f"a report needs a Content-Length of at most {MAX_REPORT // 1024} KiB")
    with trio.fail_after(HEAD_TIMEOUT):
        while len(body) < request.length and (more := await stream.receive_some()):
            body += more
    return body[: request.length]
