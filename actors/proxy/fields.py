"""The header fields of a head that has been found well-formed. No I/O."""

import re

_FIELD = re.compile(rb"\r\n([^:\r]+):[ \t]*([^\r]*)")
_ONE_HOP = ("connection", "keep-alive", "proxy-connection", "te", "trailer", "upgrade")
_FRAMING = ("content-length", "transfer-encoding")


class Picker:
    """Takes some fields out of a head: those that it is given, the framing, and those for one hop only."""

    def __init__(self, *names: str) -> None:
        either = "|".join((*names, *_ONE_HOP, *_FRAMING)).encode()
        self._split = re.compile(rb"\r\n(%b):[ \t]*([^\r]*)" % either, re.IGNORECASE).split

    def pick(self, head: bytes) -> tuple[bytes, dict[bytes, bytes]]:
        """The head without them and without its last two line ends, and them by lower-case name."""
        parts = self._split(head[:-4])
        picked: dict[bytes, bytes] = {}
        for at in range(1, len(parts), 3):
            name = parts[at].lower()
            picked[name] = picked[name] + b", " + parts[at + 1] if name in picked else parts[at + 1]
        return b"".join(parts[::3]), picked


def fields_of(head: bytes) -> dict[bytes, bytes]:
    """By lower-case name; repeated fields are joined with commas."""
    fields: dict[bytes, list[bytes]] = {}
    for name, value in _FIELD.findall(head):
        fields.setdefault(name.lower(), []).append(value.rstrip())
    return {name: b", ".join(values) for name, values in fields.items()}


def without(head: bytes, names: set[bytes]) -> bytes:
    return _FIELD.sub(lambda it: b"" if it[1].lower() in names else it[0], head)


def options_of(value: bytes) -> set[bytes]:
    return set(value.lower().replace(b",", b" ").split())
