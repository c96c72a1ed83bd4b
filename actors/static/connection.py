"""One client's connection to a static site. Each step does a bounded amount of work, and never blocks."""

import logging
import os
import socket
from contextlib import suppress

from actors.net.http import HEAD_TIMEOUT, IDLE_TIMEOUT, LINGER_TIMEOUT, TOO_SLOW, HeadReader, Rejection
from actors.net.reactor import READ, WRITE
from actors.net.server import RESET_ON_CLOSE, Server
from actors.static.responder import Postponed, Responder
from actors.static.response import Answer
from actors.static.system import MORE_FOLLOWS, send_file

RECEIVE_BYTES = 16 * 1024
# The most that one step sends of a large file. That takes a fraction of a millisecond.
STEP_BYTES = 1024 * 1024
# A step returns what the connection needs next: READ, WRITE, or one of these.
PAUSE, CLOSE = 0, -1

logger = logging.getLogger(__name__)


class Connection:
    def __init__(self, sock: socket.socket, server: Server, responder: Responder, now: float) -> None:
        self.socket = sock
        self._server = server
        self._responder = responder
        self._events = PAUSE
        self._deadline = now + IDLE_TIMEOUT
        self._heads = HeadReader()
        self._head_began = False
        # No input is read while a request waits, so a client that pipelines cannot fill our memory.
        self._request_waits = False
        self._postponed: bytes | None = None
        self._lingering = False
        # The answer that is being sent, and the part of it that is left.
        self._answer: Answer | None = None
        self._unsent = b""
        self._file: int | None = None
        self._offset = 0
        server.limit.connections[self] = server

    def advance(self, now: float) -> None:
        """Answer at most one request, or send the next part of a file."""
        try:
            if self._answer is not None:
                need = self._send(self._answer, now)
            elif self._request_waits:
                need = self._respond(now)
            elif not (data := self.socket.recv(RECEIVE_BYTES)):
                need = CLOSE
            elif self._lingering:
                need = READ
            elif not self._heads.unread and (answer := self._responder.cached(data, now)):
                if answer.was_read and self._events == READ:
                    # It is faster to read the files of the waiting requests first, and to send afterwards.
                    self._answer, self._unsent = answer, answer.data
                    self._server.reactor.defer(self, now)
                    return
                need = self._deliver(answer, now)
            else:
                self._heads.unread += data
                need = self._respond(now, not_cached=data)
        except BlockingIOError:
            need = READ if self._answer is None else WRITE
        except OSError:
            need = CLOSE
        except Exception:  # A bug that one client triggers must not end the site.
            logger.exception("a static site's connection failed")
            need = CLOSE
        if need == CLOSE:
            self.abort()
        elif need != self._events:
            self._server.reactor.watch(self, self._events, need)
            self._events = need

    def check_timeout(self, now: float) -> None:
        if now >= self._deadline:
            if self._head_began and not self._lingering and self._answer is None:
                with suppress(OSError):
                    self.socket.send(self._responder.reject(TOO_SLOW, self._heads.unread).data)
            self.abort()

    def abort(self) -> None:
        if self._answer is not None:
            # Without a reset, the kernel would keep offering megabytes to a client that does not read.
            with suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        if self._file is not None:
            os.close(self._file)
        if self._events:
            self._server.reactor.watch(self, self._events, 0)
        self._events = CLOSE
        self.socket.close()
        del self._server.limit.connections[self]

    def _respond(self, now: float, not_cached: bytes = b"") -> int:
        head, may_postpone = self._postponed, self._postponed is None
        self._postponed, self._request_waits = None, False
        try:
            head = head or self._heads.take()
            if head is None:
                if self._heads.unread and not self._head_began:
                    self._head_began, self._deadline = True, now + HEAD_TIMEOUT
                return READ
            self._head_began = False
            cached = None if head == not_cached else self._responder.cached(head, now)
            answer = cached or self._responder.answer(head, may_postpone)
        except Postponed as postponed:
            self._postponed, self._request_waits, self._deadline = head, True, now + IDLE_TIMEOUT
            self._server.tasks.start_soon(self._resume, postponed)
            return PAUSE
        except Rejection as rejection:
            answer = self._responder.reject(rejection, head or self._heads.unread)
        return self._deliver(answer, now)

    async def _resume(self, postponed: Postponed) -> None:
        await postponed.wait()
        if self._events == PAUSE:
            self._server.reactor.watch(self, PAUSE, WRITE)
            self._events = WRITE

    def _deliver(self, answer: Answer, now: float) -> int:
        self._answer, self._unsent = answer, answer.data
        self._file, self._offset = answer.descriptor, 0
        return self._send(answer, now)

    def _send(self, answer: Answer, now: float) -> int:
        self._deadline = now + IDLE_TIMEOUT
        if self._unsent:
            sent = self.socket.send(self._unsent, 0 if self._file is None else MORE_FOLLOWS)
            self._unsent = self._unsent[sent:]
            if self._unsent:
                return WRITE
        if self._file is not None:
            left = answer.span[self._offset :]
            sent = send_file(self.socket, self._file, left.start, min(len(left), STEP_BYTES))
            if not sent:  # The file has shrunk. Only a close can tell the client that the body is incomplete.
                self._answer = None
                return CLOSE
            self._offset += sent
            if sent < len(left):
                return WRITE
            os.close(self._file)
            self._file = None

        self._answer = None
        if answer.keep_alive:
            if self._heads.unread:
                self._request_waits = True
                return WRITE
            return READ
        if not (answer.linger or self._heads.unread):
            return CLOSE
        self.socket.shutdown(socket.SHUT_WR)
        self._lingering, self._deadline = True, now + LINGER_TIMEOUT
        return READ
