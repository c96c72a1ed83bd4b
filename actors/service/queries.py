"""Whether a database that listens also takes queries. It may still be recovering or loading its data.

We have no password for it. A server that asks for a password, or refuses our user name, is ready.
"""

import struct
from contextlib import suppress

import trio

QUERY_TIMEOUT = 1.0
MAX_ANSWER = 1 << 12

_ACCOUNT = b"user\0postgres\0\0"
# For each scheme: a first message, and what the answer holds while the server is not ready.
_QUERIES = {
    "postgresql": (struct.pack("!ihh", 8 + len(_ACCOUNT), 3, 0) + _ACCOUNT, b"\0C57P03\0"),
    "redis": (b"PING\r\n", b"-LOADING"),
}


async def takes_queries(scheme: str, host: str, port: int, timeout: float = QUERY_TIMEOUT) -> bool:
    """True for a protocol that we do not know."""
    if scheme not in _QUERIES:
        return True
    (query, not_ready), answer = _QUERIES[scheme], b""
    with trio.move_on_after(timeout), suppress(OSError):
        async with await trio.open_tcp_stream(host, port) as stream:
            with suppress(trio.BrokenResourceError):  # A server that wants TLS may reset the connection.
                await stream.send_all(query)
                # The server then closes first. It would log a connection that we leave with unread data.
                await stream.send_eof()
                while len(answer) < MAX_ANSWER and (more := await stream.receive_some()):
                    answer += more
            return not_ready not in answer
    return False
