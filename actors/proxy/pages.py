"""What the proxy answers in a service's place. Anybody may ask, so none of it holds a log or a path."""

import html
import shlex
import socket
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from string import Template

import trio

from actors.fleet.views import DONE, Service
from actors.proxy.origins import is_for_a_tab
from actors.proxy.request import Request
from actors.static.limits import IDLE_SECONDS, LINGER_SECONDS
from actors.static.request import Rejection

TEXT = "text/plain; charset=utf-8"

_WAITING = Template(Path(__file__).with_name("waiting.html").read_text(encoding="utf-8"))


def whole(status: int, media_type: str, body: bytes, method: bytes = b"GET") -> bytes:
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {media_type}\r\n"
        f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
        "Connection: close\r\n\r\n"
    )
    return head.encode() + (b"" if method == b"HEAD" else body)


def refusal(rejection: Rejection, method: bytes = b"GET") -> bytes:
    return whole(rejection.status, TEXT, f"dsh-nursery: {rejection.reason}\n".encode(), method)


def unavailable(request: Request, service: Service | None, *, refused: bool = False) -> bytes:
    if service is None:
        unknown = f"no service is called {request.subdomain}.localhost; dsh-nursery list shows the names"
        return refusal(Rejection(404, unknown), request.method)
    state, action = _state(service, refused)
    command = f"dsh-nursery {action} {shlex.quote(service.id)}"
    if not is_for_a_tab(request):
        return refusal(Rejection(503, f"{service.name} {state}; run {command}"), request.method)
    texts = {"name": service.name, "state": state, "command": command, "method": request.method.decode()}
    page = _WAITING.substitute({key: html.escape(text) for key, text in texts.items()})
    return whole(503, "text/html; charset=utf-8", page.encode(), request.method)


def _state(service: Service, refused: bool) -> tuple[str, str]:
    """With the subcommand that helps."""
    if service.alive:
        return (
            "is still starting" if service.status == "starting" and not service.silent else "does not answer",
            "logs",
        )
    if refused or (service.error and service.exit_code is None):
        return "could not be started", "start"
    if service.phase == DONE:
        return "is a task, and is done", "logs"
    if service.status == "stopped":
        return "is stopped", "start"
    return f"has crashed (exit code {service.exit_code})" if service.exit_code else "has exited", "start"


async def send(last_words: bytes, stream: trio.SocketStream) -> None:
    with trio.fail_after(IDLE_SECONDS):
        await stream.send_all(last_words)
    await stream.send_eof()
    # Closing on unread input resets the connection, and the client may lose the answer.
    with trio.move_on_after(LINGER_SECONDS):
        while await stream.receive_some():
            pass


def turn_away(sock: socket.socket, rejection: Rejection) -> None:
    with sock, suppress(OSError):
        sock.setblocking(False)
        sock.send(refusal(rejection))
        sock.recv(1 << 16)
