"""The tracebacks and compile errors in a log: where each begins and ends, and what its frames are."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# How far above its first frame a JavaScript error may be named, with a picture of the code between.
MAX_PREAMBLE = 12
FROM_BROWSER = "[browser] "
# Follows that mark where the page was loaded before the last edit.
OLD_PAGE = "(old page) "

# What `concurrently` and its like put before each line.
_PREFIX = re.compile(rf"\[[\w:-]{{1,30}}\] (?:{re.escape(OLD_PAGE)})?(?=.)")
_PYTHON_START = re.compile(r"Traceback \(most recent call last\)|^  File \".*\", line \d+$")
_PYTHON_ERROR = re.compile(r"(?:\s+\| )?((?:[A-Za-z_]\w*\.)*[A-Za-z_]\w*(?:: .*|:?))")
_CHAINED = ("During handling of the above", "The above exception was")
_STACK_FRAME = re.compile(r"\s+(?:at \S|from \S+:\d+:in )")
_NAMED_ERROR = re.compile(r"(?:\b\w*Error|Exception)\b(?: \[\w+\])?(?::|$| \()|^\W*Uncaught")
_COMPILE_ERROR = re.compile(
    r"""
      \[vite\][^:]{0,20} (?: Internal[ ]server | Pre-transform )[ ]error:  # Vite
    | ^ \W{0,3} ⨯ [ ] \.{0,2}/ \S+ $                                      # Next
    | ^ ERROR[ ]in[ ] \S | ^ \W{0,2} \[ERROR\][ ] (?=Could[ ]not|Expected|Unexpected|No[ ]matching|TS\d|NG\d)
    | ^ \S+ [(:] \d+ [,:] \d+ \)? (?: : | [ ]- ) [ ] error \b             # TypeScript, C
    | ^ \S+\.go : \d+ : \d+ : [ ] | ^ panic: [ ] | ^ error\[E\d+\]: | ^ ERROR: [ ]+ Error[ ]loading[ ]ASGI
    """,
    re.VERBOSE,
)
_CONTINUATION = re.compile(r"\s|>? *\d+ *[|│]|[│╭╰─}]|goroutine \d|[\w./]+\(.*\)$|Import traces?:")
_PLACE = re.compile(
    r"""
      File[ ]" (?P<python>[^"]+) ",[ ]line[ ] (?P<line>\d+)
    | (?P<other> (?:\w:)? [^\s()\[\]:'"]* [\w)\]]\.[A-Za-z]{1,6} | node:[\w/]+ )
      (?:\?\S*?)? [:(] (?P<number>\d+)
    """,
    re.VERBOSE,
)
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|node_modules|[/\\][Ll]ib[/\\](?:python|\w+[/\\]\w+\.py)|\bnode:|<frozen|/gems/|/go/pkg/"
    r"|/src/(?:runtime|net)/|/\.next/|ignore-listed|\(?(?:<anonymous>|native)\)?$|File \"<string>"
    r"|(?:^|[ (])(?:[\w.-]+/)*_next/static/"  # As a tab reports it, where no source map is followed.
)


class Trace(NamedTuple):
    """The lines from `start` up to `end`. A warning that has a stack has no `message`."""

    start: int
    end: int
    message: str
    compiling: bool = False
    # Python prints the innermost frame last.
    innermost_last: bool = False


def find_traces(log: Sequence[str]) -> list[Trace]:
    lines, traces, at = [bare(it) for it in log], list[Trace](), 0
    while at < len(lines):
        trace = None
        if "line " in lines[at] or "Traceback" in lines[at]:
            trace = _python(lines, at) if _PYTHON_START.search(lines[at]) else None
        if trace is None and _COMPILE_ERROR.search(lines[at]):
            trace = _compile_error(lines, at)
        if trace is None and _STACK_FRAME.match(lines[at]):
            trace = _stack(lines, at, traces[-1].end if traces else 0)
        traces += [trace] if trace else []
        at = trace.end if trace else at + 1
    return traces


def bare(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix and prefix[0] != "[vite] " and not prefix[0].isupper() else line


def is_frame(line: str) -> bool:
    return bool(_STACK_FRAME.match(line)) or line.lstrip(" |").startswith('File "')


def is_library(place: str) -> bool:
    return bool(_LIBRARY.search(place))


def places_in(lines: Sequence[str]) -> Iterator[tuple[str, int]]:
    """The project's own files that these lines name, each with its line."""
    for line in lines:
        found = _PLACE.search(line.replace("file://", ""))
        if found and not is_library(line if is_frame(line) else found[0]):
            yield found["python"] or found["other"], int(found["line"] or found["number"])


def _python(lines: list[str], start: int) -> Trace | None:
    """With the exceptions that it has caused. One that has no end yet is none."""
    at, message, end = start + 1, "", 0
    while at < len(lines):
        line, named = lines[at], _PYTHON_ERROR.fullmatch(lines[at])
        at += 1
        if named and not named[1].startswith("Traceback"):
            message, end = named[1], at
            if line[0] != " " and not (at < len(lines) and lines[at].startswith(_CHAINED)):
                break
        elif line[0] in " │╭╰" or line.startswith((*_CHAINED, "Traceback")):
            end = at if line.lstrip().startswith("+-") else end
        else:
            break
    if message.endswith(":") or re.search(r"\d validation error", message):
        message, end = "\n".join((message, *lines[end : end + 2])), min(end + 2, len(lines))
    return Trace(start, end, message, innermost_last=True) if message else None


def _compile_error(lines: list[str], start: int) -> Trace:
    # Some name the file first, or only count their errors, and the fault comes below.
    below = re.search(r"^\W*⨯|^ERROR in \S+(?: [\d:-]+)?$|\d errors?:$", lines[start])
    named = min(start + bool(below), len(lines) - 1)
    return Trace(start, _end_of_block(lines, named + 1), lines[named], not lines[start].startswith("panic"))


def _stack(lines: list[str], first_frame: int, earliest: int) -> Trace:
    above = range(first_frame - 1, max(earliest, first_frame - MAX_PREAMBLE) - 1, -1)
    heads = (it for it in above if _NAMED_ERROR.search(lines[it]) or "Warning" in lines[it])
    start = next(heads, max(earliest, first_frame - 1))
    message = (
        lines[start].strip() if _NAMED_ERROR.search(lines[start]) and "Warning" not in lines[start] else ""
    )
    # Node names the place of an error that ends it above the error, with the line and a caret.
    if start - 3 >= earliest and lines[start - 1].strip(" ^") == "" and _PLACE.search(lines[start - 3]):
        start -= 3
    return Trace(start, _end_of_block(lines, first_frame + 1), message)


def _end_of_block(lines: list[str], at: int) -> int:
    while (
        at < len(lines)
        and _CONTINUATION.match(lines[at])
        and not re.match(r" (?:[A-Z]{3,6} /|[⨯✓○⚠] )", lines[at])
    ):
        at += 1
    return at
