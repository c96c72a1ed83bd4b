"""A site's responder without sockets, for tests that ask it thousands of times."""

import os
import time

from actors.static.cache import Cache
from actors.static.freshness import SECOND, TICK
from actors.static.hosts import Hosts
from actors.static.layout import Layout
from actors.static.responder import Responder
from actors.static.system import read_at
from tests.static.wire import read_reply


def new_responder(root, entry="", path=""):
    hosts = Hosts(None)
    return Responder(str(root), Layout(entry, path), hosts, Cache(hosts))


def settle():
    """What has been written by now can be cached after this."""
    time.sleep(1.1 * TICK / SECOND)


def received(delivery):
    """The reply that a client would read, less the time of day, and whether the connection stays open."""
    answer, descriptor = delivery
    data = answer.data
    if descriptor is not None:
        data += read_at(descriptor, answer.extent.span.start, len(answer.extent.span))
        os.close(descriptor)
    reply, rest = read_reply(bytes, "GET", data)
    assert reply.headers.pop("date") and not rest
    return reply, answer.keep_alive
