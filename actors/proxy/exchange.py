"""One request and its answer, streamed in both directions at once. It handles the wire to the service."""

import errno
import logging
import socket
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import trio

from actors.proxy import pages, response
from actors.proxy.bodies import Body, Chunked, Counted, Malformed, UntilClosed, chunk
from actors.proxy.origins import is_for_a_tab, may_start
from actors.proxy.request import Request
from actors.proxy.route import HOLD_SECONDS, LOOK_PACE, Route, Unavailable
from actors.proxy.tab.injection import Injection
from actors.proxy.wire import Wire
from actors.runtime.errors import expected
from actors.static.limits import IDLE_SECONDS, LINGER_SECONDS
from actors.static.request import Rejection

if TYPE_CHECKING:
    from actors.proxy.client import Client

# This much crosses loopback in one piece, so a service has had all of it or none.
ONE_PACKET = 16 * 1024

logger = logging.getLogger(__name__)


class Exchange:
    # Most exchanges leave most of these as they are, and setting them would cost a tenth of the time.
    _upstream: Wire | None = None
    _holding: trio.CancelScope | None = None
    _hold_until = 0.0
    # What the service has been sent, for as long as that may yet turn out to have missed it.
    _first: bytes | None = None
    # The bodies, each until it has ended.
    _upload: Body | None = None
    _download: Body | None = None
    _injection: Injection | None = None
    _unread = b""
    _begun = _over = False
    _in_chunks = _reusable = _endless = False

    def __init__(self, client: "Client", request: Request, route: Route) -> None:
        self._client = client
        self._downstream = client.wire
        self._request = request
        self._route = route
        self._keep_alive = request.keep_alive

    @property
    def patience(self) -> float | None:
        """How long the client may be silent. A service may think without end, as at a breakpoint."""
        wire = self._downstream
        if wire.at_end and self._begun and not wire.unsent:  # It has most likely left a stream.
            return LINGER_SECONDS
        owes_body = self._upload is not None and not (self._request.websocket or wire.paused)
        return IDLE_SECONDS if wire.unsent or wire.at_end or owes_body else None

    def begin(self) -> None:
        request = self._request
        if request.length != 0:
            self._upload = Chunked() if request.length is None else Counted(request.length)
        # A page gets a fresh look at its row, so that an edit of that shows at the next load.
        if not is_for_a_tab(request) and (wire := self._route.take_idle(monotonic())):
            self._send_request(wire)
        else:
            self._hold()

    def release(self) -> None:
        """Let go of the service."""
        self._route.under_way.discard(self)
        if self._holding:
            self._holding.cancel()
        if self._upstream:
            self._upstream.close()
            self._upstream = None

    # From the client to the service.

    def upload(self, data: bytes) -> None:
        if self._upload is None or self._upstream is None:  # Its turn has not come.
            self._client.heads.unread += data
            self._downstream.pause()
        elif (content := self._next_of_upload(data)) is not None:
            self._first = None
            self._write_upstream(self._upstream, content)

    def client_ended(self) -> None:
        """It may still be reading. The service learns of it as it would without us, and decides."""
        if self._upload and not self._request.websocket and not self._client.heads.unread:
            self._client.abort()
        elif self._holding:
            self._holding.deadline = trio.current_time() + LINGER_SECONDS
        elif self._upstream and not (self._upstream.unsent or self._client.heads.unread):
            self._first = None
            self._upstream.shut()

    def drained(self) -> None:
        if self._downstream.at_end:
            self.client_ended()
        elif self._upload:
            self._downstream.resume()

    def _hold(self) -> None:
        self._hold_until = self._hold_until or trio.current_time() + HOLD_SECONDS
        self._holding = trio.CancelScope()
        self._client.tasks.start_soon(self._connect, self._holding)

    async def _connect(self, holding: trio.CancelScope) -> None:
        request, route, again = self._request, self._route, self._first is not None
        sock, last_words = None, b""
        try:
            with holding:
                await trio.sleep(LOOK_PACE * again)
                sock = await route.connect(self._hold_until, may_start=may_start(request))
        except Unavailable as absence:
            last_words = pages.unavailable(request, absence.service, refused=absence.refused)
        except Exception as error:  # A bug that one request meets must not end the others.
            if not expected(error):
                logger.exception("a request to the proxy failed")
            last_words = pages.refusal(Rejection(503, "its state is unknown; see dsh-nursery doctor"))
        self._holding = None
        if holding.cancel_called:
            self._client.abort()
            if sock:
                sock.close()
        elif sock is None:
            self._answer(last_words)
        else:
            if not again and route.service and route.service.inject and is_for_a_tab(request):
                self._injection = Injection(request)
            self._send_request(Wire(sock, self._client.poller, None))

    def _send_request(self, wire: Wire) -> None:
        wire.handler, self._upstream, self._epoch = self, wire, self._route.epoch
        self._route.under_way.add(self)
        first = self._first or (self._injection.request_head if self._injection else self._request.head)
        if self._upload:
            if (content := self._next_of_upload(self._client.take_unread())) is None:
                return
            first += content
        self._first = first
        self._write_upstream(wire, first)
        if wire.broken:
            self._try_again()
        elif not wire.unsent and (self._upload or self._downstream.at_end):
            self.drained()

    def _next_of_upload(self, data: bytes) -> bytes | None:
        assert self._upload is not None
        try:
            content, rest = self._upload.take(data)
        except Malformed as fault:
            self._fail(400, f"the request has {fault}")
            return None
        if rest is not None:
            self._upload, self._client.heads.unread = None, rest
        return chunk(content, last=rest is not None) if self._request.length is None else content

    def _write_upstream(self, wire: Wire, data: bytes) -> None:
        if data:
            wire.write(data)
        if wire.unsent:
            self._downstream.pause()

    def _try_again(self) -> None:
        self.release()
        self._hold()

    def _has_missed_the_service(self, wire: Wire) -> bool:
        """An orderly close, and then a reset: it had closed before the request came. Only Linux tells."""
        if self._first is None or len(self._first) > ONE_PACKET or wire.secured:
            return False
        return wire.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.EPIPE

    # From the service to the client.

    def received(self, data: bytes) -> None:
        self._first = None
        try:
            head = b""
            while self._download is None:
                checked, data = len(self._unread), self._unread + data
                if not data or not (end := response.end_of_head(data, checked)):
                    self._unread = data
                    return self._write_downstream(head)
                head += self._pass_head(response.parse(data[:end], self._request.method))
                self._unread, data = b"", data[end:]
            content, rest = self._download.take(data)
        except Malformed as fault:
            return self._fail(502, f"the service was asked, but {fault}")
        self._reusable &= not rest
        self._pass_content(head, content, last=rest is not None)
        if self._endless and self._request.websocket and head and self._upstream:
            self._downstream.resume()
            self.upload(self._client.take_unread())
        return None

    def ended(self, error: OSError | None) -> None:
        assert self._upstream is not None
        if isinstance(self._download, UntilClosed) and not error:
            self._reusable = False
            self._pass_content(b"", b"", last=True)
        elif not error and self._has_missed_the_service(self._upstream):
            self._try_again()
        else:
            self._fail(
                502, "the service hung up without an answer; it may have acted, so it was not asked again"
            )

    def client_drained(self) -> None:
        if self._downstream.broken:
            self._client.abort()
        elif self._over:
            self._end()
        elif self._upstream:
            self._upstream.resume()

    def abort(self) -> None:
        self._client.abort()

    def _pass_head(self, answer: response.Response) -> bytes:
        request, status = self._request, answer.status
        if status == 101:
            if not request.websocket:
                raise Malformed("it has switched to a protocol that was not asked for")
            self._upload = self._download = UntilClosed()
            self._keep_alive = False
            self._go_on_without_end()
            return answer.head + b"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        if status < 200:
            return b"" if request.http10 else answer.head + b"\r\n\r\n"
        if status in (301, 302, 303, 307, 308) and self._upstream and self._upstream.secured:
            answer.head = response.led_back(answer.head, request.host)
        if self._injection and not self._injection.adapt(answer):
            self._injection = None
        self._download, self._reusable = answer.body, answer.keep_alive and not request.http10
        if answer.length is not None:
            framing = b"\r\nContent-Length: %d" % answer.length
        else:
            self._in_chunks = not request.http10 and (
                bool(self._injection) or not isinstance(answer.body, Counted)
            )
            framing = b"\r\nTransfer-Encoding: chunked" * self._in_chunks
            if b"text/event-stream" in answer.head:
                self._go_on_without_end()
        return b"%b%b%b\r\n\r\n" % (
            answer.head,
            framing,
            b"" if self._keep_alive else b"\r\nConnection: close",
        )

    def _go_on_without_end(self) -> None:
        """A restart does not wait for this."""
        self._endless = True
        self._route.under_way.discard(self)

    def _pass_content(self, head: bytes, content: bytes, *, last: bool) -> None:
        if self._injection:
            content = self._injection.feed(content, last=last)
        self._begun = True
        self._write_downstream(head + (chunk(content, last=last) if self._in_chunks else content))
        wire, route = self._upstream, self._route
        if last and wire:
            self._over, self._upstream = True, None
            route.under_way.discard(self)
            spoilt = self._upload or wire.unsent or wire.broken or self._downstream.at_end
            if self._reusable and not spoilt and self._epoch == route.epoch:
                wire.resume()
                route.keep_idle(wire, monotonic())
            else:
                wire.close()
            if not self._downstream.unsent:
                self._end()

    def _write_downstream(self, data: bytes) -> None:
        wire = self._downstream
        if data:
            wire.write(data)
        if wire.broken:
            self._client.abort()
        elif wire.unsent and self._upstream:
            self._upstream.pause()

    def _end(self) -> None:
        if self._keep_alive and self._upload is None:
            self._client.go_on()
        else:
            self._answer(b"")

    def _fail(self, status: int, reason: str) -> None:
        if self._begun or self._downstream.unsent:  # Only a reset can tell that the answer is cut short.
            self._client.abort()
        else:
            self._answer(pages.refusal(Rejection(status, reason), self._request.method))

    def _answer(self, last_words: bytes) -> None:
        self._client.hand_over(partial(pages.send, last_words))
