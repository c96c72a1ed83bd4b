"""From a request's head to its answer: from the cache, or else by the rules on the real disk."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial

import trio

from actors.static.cache import Cache, Kept
from actors.static.disk import Unsettled, Visit, as_root
from actors.static.failures import Failures
from actors.static.freshness import SECOND, TICK, Issuer
from actors.static.hosts import Hosts
from actors.static.layout import Layout
from actors.static.limits import SMALL_FILE
from actors.static.request import Rejection, Request, parse
from actors.static.response import Answer, end_of_head, plain, render
from actors.static.rule_files import RuleFiles
from actors.static.rules import respond
from actors.static.system import read_at

FOREIGN_HOST = "this site answers only to localhost and to this machine's Tailscale names"


class NotYet(Exception):
    """Ask again after `wait`, and then insist."""

    def __init__(self, wait: Callable[[], Awaitable[None]]) -> None:
        self.wait = wait


class Responder:
    def __init__(self, root: str, layout: Layout, hosts: Hosts, cache: Cache) -> None:
        self.failures = Failures()
        self._root = as_root(root)
        self._layout = layout
        self._hosts = hosts
        self._cache = cache
        # Stands for the site in the cache, which outlives it.
        self._key = object()
        # The answer to a head that was waiting at a time, if the cache has one that is still right.
        self.recall: Callable[[bytes, float], Answer | None] = partial(cache.get, self._key)
        self._issuer = Issuer()
        self._rule_files = RuleFiles(self.failures.write)
        # So that the log names their bad lines before any request comes.
        with suppress(OSError), closing(Visit(self._root, self._issuer, time.time_ns(), True)) as visit:
            self._rule_files.current(visit)

    def answer(self, head: bytes, insist: bool) -> Answer:
        """Raises `Rejection` or `NotYet`."""
        request = parse(head)
        allowed = self._hosts.allows(request.host, insist)
        if allowed is None:
            raise NotYet(self._hosts.refresh)
        if not allowed:
            return self._refuse(request, 403, FOREIGN_HOST)
        now = time.time_ns()
        visit = Visit(self._root, self._issuer, now, insist)
        try:
            return self._from_disk(head, request, visit, now // SECOND)
        except Unsettled:
            raise NotYet(partial(trio.sleep, TICK / SECOND)) from None
        except OSError as error:
            return self._refuse(request, 503, f"cannot read the file: {error.strerror}")
        finally:
            visit.close()

    def reject(self, rejection: Rejection, received: bytes = b"") -> Answer:
        """The last answer on a connection whose request cannot be read or taken."""
        self.failures.record(rejection.status, None, rejection.reason)
        method = b"HEAD" if received.startswith(b"HEAD ") else b"GET"
        request = Request(method, b"", None, {}, keep_alive=False)
        data = render(plain(rejection.status, rejection.reason), request, int(time.time()))
        return Answer(data, keep_alive=False, linger=True)

    def _refuse(self, request: Request, status: int, reason: str) -> Answer:
        self.failures.record(status, request, reason)
        data = render(plain(status, reason), request, int(time.time()))
        return Answer(data, request.keep_alive, request.has_body)

    def _from_disk(self, head: bytes, request: Request, visit: Visit, second: int) -> Answer:
        response = respond(request, visit, self._layout, self._rule_files.current(visit))
        file, span, body, descriptor = response.file, response.span, b"", None
        if file is not None and span and request.method != b"HEAD":
            body = read_at(visit.descriptor(file), span.start, len(span)) if len(span) <= SMALL_FILE else b""
            if len(body) != len(span):
                body, descriptor = b"", os.dup(visit.descriptor(file))
        is_large = descriptor is not None

        if response.status >= 400 or response.reason:
            self.failures.record(response.status, request, response.reason)
        elif file is not None and response.status in (200, 304) and visit.repeatable:
            end, location = end_of_head(request), self._root + file.path
            condition, not_modified = b"If-None-Match: " + response.etag, response.not_modified + end
            whole = response.headers + end + body if response.status == 200 else b""
            kept = Kept(location, file.version, condition, not_modified, whole, is_large)
            del visit.witnesses[location]
            self._cache.put(self._key, head, request, kept, tuple(visit.witnesses.items()))
        data = render(response, request, second) + body
        return Answer(data, request.keep_alive, request.has_body or is_large, descriptor, span)
