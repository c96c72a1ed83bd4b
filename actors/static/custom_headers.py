"""A site's `_headers`: blocks of a path, and the headers that its responses get. No I/O."""

import re

import msgspec

from actors.static.patterns import BadLine, Pattern, Problem, check_text, lines_of

_FIELD = re.compile(r"([\w#$%&'*+.^`|~-]+)\s*:(?!//)\s*(.*)|!\s*([\w-]+)", re.ASCII)
_REFUSED = {
    name.encode(): why
    for why, names in {
        "the server frames responses": (
            "connection content-length content-range keep-alive proxy-connection te trailer "
            "transfer-encoding upgrade"
        ),
        "the server sets it": "accept-ranges date etag last-modified location",
        "it stays no-cache here, so that an edit always shows": "cache-control",
        "a site here has no password": "basic-auth",
    }.items()
    for name in names.split()
}
# These describe the file, and would be wrong about an error or a redirect. Each has one value.
_OF_THE_FILE = (b"content-type", b"content-encoding", b"content-disposition")


class Field(msgspec.Struct, frozen=True):
    name: bytes
    # None takes the header away.
    value: bytes | None


Block = tuple[Pattern, list[Field]]
# By lower-case name: the lines that take the place of the server's own.
Custom = dict[bytes, bytes]


def parse_headers(content: bytes) -> tuple[list[Block], list[Problem]]:
    blocks: list[Block] = []
    problems: list[Problem] = []
    fields: list[Field] | None = None
    for number, line in lines_of(content, problems):
        field = _FIELD.fullmatch(line)
        try:
            if field is None and _is_meant_as_path(line):
                fields = []  # If the path is bad, its headers must not join the block above.
                blocks.append((_pattern(line), fields))
            elif field is None:
                raise BadLine("it is neither a path nor Name: value")
            elif fields is None:
                raise BadLine("a header needs a path above it, such as /*")
            else:
                fields.append(_field(field))
        except BadLine as why:
            problems.append((number, str(why)))
    return blocks, problems


def _is_meant_as_path(line: str) -> bool:
    words = line.partition("#")[0].split()
    return line.startswith("/") or (len(words) == 1 and re.search(r"[/*.]", words[0]) is not None)


def _pattern(line: str) -> Pattern:
    check_text(line)
    path, *rest = line.split(maxsplit=1)
    if rest and not rest[0].startswith("#"):
        raise BadLine("a path stands alone on its line, with %20 for a space")
    return Pattern(path)


def _field(field: re.Match[str]) -> Field:
    check_text(field[0])
    name = field[1] or field[3]
    if why := _REFUSED.get(name.lower().encode()):
        raise BadLine(f"{name} cannot be changed: {why}")
    return Field(name.encode(), None if field[3] else field[2].strip().encode())


def headers_for(blocks: list[Block], path: str) -> Custom:
    """Every block that matches counts. Different values of one header are joined with commas."""
    names: dict[bytes, bytes] = {}
    values: dict[bytes, dict[bytes, None]] = {}
    for pattern, fields in blocks:
        for field in fields if pattern.match(path) is not None else ():
            key = field.name.lower()
            names[key] = field.name
            if field.value is None or key in _OF_THE_FILE:
                values[key] = {}
            if field.value is not None:
                values.setdefault(key, {})[field.value] = None
    return {key: _lines(names[key], list(values[key])) for key in names}


def _lines(name: bytes, values: list[bytes]) -> bytes:
    if len(values) > 1 and name.lower() != b"set-cookie":
        values = [b", ".join(values)]
    return b"".join(b"%s: %s\r\n" % (name, it) for it in values)


def amended(headers: bytes, custom: Custom, of_a_file: bool) -> bytes:
    if not custom:
        return headers
    custom = {key: lines for key, lines in custom.items() if of_a_file or key not in _OF_THE_FILE}
    # The server's `Vary` stays true whatever is added to it.
    replaced = custom.keys() - {b"vary"}
    kept = (it for it in headers.splitlines(keepends=True) if it.partition(b":")[0].lower() not in replaced)
    return b"".join((*kept, *custom.values()))
