"""Where a body ends (RFC 9112 section 6). No I/O.

`take` returns the content in what it is given and, once the body has ended, the bytes that follow it.
"""

import re

import httptools

LAST_CHUNK = b"0\r\n\r\n"

# Every chunked body ends with an empty line. The start of one may have come with the bytes before.
_POSSIBLE_END = re.compile(rb"(?:\A|\A\r|(?<=\n)\r)\n")


class Malformed(Exception):
    """The message names the fault."""


class Counted:
    def __init__(self, length: int) -> None:
        self._left = length

    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        left = self._left
        if len(data) < left:
            self._left = left - len(data)
            return data, None
        return data[:left], data[left:]


class Chunked:
    """Extensions and trailers are dropped. Raises `Malformed`."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._complete = False
        self.on_body = self._parts.append
        self._parser = httptools.HttpResponseParser(self)
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def on_message_complete(self) -> None:
        self._complete = True

    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        # The parser does not say where a message has ended, so it gets no byte past a place where it may.
        start, view = 0, memoryview(data)
        try:
            for end in (*(it.end() for it in _POSSIBLE_END.finditer(data)), len(data)):
                self._parser.feed_data(view[start:end])
                start = end
                if self._complete:
                    break
        except httptools.HttpParserError as error:
            raise Malformed(f"a malformed chunk: {error}") from None
        content = b"".join(self._parts)
        self._parts.clear()
        return content, data[start:] if self._complete else None


class UntilClosed:
    def take(self, data: bytes) -> tuple[bytes, bytes | None]:
        return data, None


Body = Counted | Chunked | UntilClosed


def chunk(content: bytes, *, last: bool) -> bytes:
    framed = b"%x\r\n%b\r\n" % (len(content), content) if content else b""
    return framed + LAST_CHUNK if last else framed
