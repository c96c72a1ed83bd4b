"""One client's connection, as a machine that does a bounded piece of work and says what it needs next."""

import logging
import os
import socket
from contextlib import suppress

from actors.static.limits import HEAD_SECONDS, IDLE_SECONDS, LINGER_SECONDS
from actors.static.multiplexer import CLOSE, READ, WRITE, Need, Pause
from actors.static.request import Heads, Rejection
from actors.static.responder import NotYet, Responder
from actors.static.response import Answer
from actors.static.system import MORE_FOLLOWS, RESET_ON_CLOSE, SendFile

RECEIVE_BYTES = 16 * 1024
# One turn's share of a large file: a fraction of a millisecond.
TURN_BYTES = 1024 * 1024

logger = logging.getLogger(__name__)


class Connection:
    def __init__(
        self, sock: socket.socket, responder: Responder, send_file: SendFile, peers: set[object], now: float
    ) -> None:
        """The connection is a member of `peers` while it is open."""
        self.socket = sock
        self.deadline = now + IDLE_SECONDS
        self._responder = responder
        self._send_file = send_file
        self._peers = peers
        self._heads = Heads()
        self._head_began = False
        # No input is read while a request waits, so a client that pipelines cannot fill our memory.
        self._backlog = False
        self._postponed: bytes | None = None
        self._lingering = False
        # The answer that is being sent, and what is left of it.
        self._answer: Answer | None = None
        self._unsent = b""
        self._file: int | None = None
        self._offset = 0
        peers.add(self)

    def advance(self, now: float) -> Need:
        """Answer at most one request, or send one turn's share of a file."""
        try:
            if self._answer is not None:
                return self._send(self._answer, now)
            if self._backlog:
                return self._respond(now)
            data = self.socket.recv(RECEIVE_BYTES)
            if not data:
                return CLOSE
            if self._lingering:
                return READ
            if not self._heads.unread and (answer := self._responder.recall(data, now)):
                return self._deliver(answer, now)
            self._heads.unread += data
            return self._respond(now, missed=data)
        except BlockingIOError:
            return READ if self._answer is None else WRITE
        except OSError:
            return CLOSE
        except Exception:  # A bug that one client meets must not end the site.
            logger.exception("a static site's connection failed")
            return CLOSE

    def close(self, now: float) -> None:
        if self._answer is not None or self._heads.unread:
            with suppress(OSError):
                self._break_off(now)
        self._close_file()
        self.socket.close()
        self._peers.discard(self)

    def _break_off(self, now: float) -> None:
        if self._answer is not None:
            # Otherwise the kernel would go on offering megabytes to a client that does not read.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        elif now >= self.deadline and not (self._backlog or self._lingering):
            late = Rejection(408, f"the request took more than {HEAD_SECONDS:g} s to arrive")
            self.socket.send(self._responder.reject(late, self._heads.unread).data)

    def _respond(self, now: float, missed: bytes = b"") -> Need:
        head, insist = self._postponed, self._postponed is not None
        self._postponed, self._backlog = None, False
        try:
            head = head or self._heads.take()
            if head is None:
                if self._heads.unread and not self._head_began:
                    self._head_began, self.deadline = True, now + HEAD_SECONDS
                return READ
            self._head_began = False
            recalled = None if head == missed else self._responder.recall(head, now)
            answer = recalled or self._responder.answer(head, insist)
        except NotYet as delay:
            self._postponed, self._backlog, self.deadline = head, True, now + IDLE_SECONDS
            return Pause(delay.wait, WRITE)
        except Rejection as rejection:
            answer = self._responder.reject(rejection, head or self._heads.unread)
        return self._deliver(answer, now)

    def _deliver(self, answer: Answer, now: float) -> Need:
        self._answer, self._unsent = answer, answer.data
        self._file, self._offset = answer.descriptor, 0
        return self._send(answer, now)

    def _send(self, answer: Answer, now: float) -> Need:
        self.deadline = now + IDLE_SECONDS
        if self._unsent:
            sent = self.socket.send(self._unsent, 0 if self._file is None else MORE_FOLLOWS)
            self._unsent = self._unsent[sent:]
            if self._unsent:
                return WRITE
        if self._file is not None:
            left = answer.span[self._offset :]
            sent = self._send_file(self.socket, self._file, left.start, min(len(left), TURN_BYTES))
            if not sent:
                # The file has shrunk. Only closing tells the client that the body is cut short.
                self._answer = None
                return CLOSE
            self._offset += sent
            if sent < len(left):
                return WRITE
            self._close_file()

        self._answer = None
        if not answer.keep_alive:
            return self._linger(now) if answer.linger or self._heads.unread else CLOSE
        if self._heads.unread:
            self._backlog = True
            return WRITE
        return READ

    def _linger(self, now: float) -> Need:
        self.socket.shutdown(socket.SHUT_WR)
        self._lingering, self.deadline = True, now + LINGER_SECONDS
        return READ

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
