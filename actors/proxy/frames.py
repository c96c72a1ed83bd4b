"""Follows source maps, so that the stack frames in a tab's report have the lines of the project's files."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from actors.check.browser.source_maps import Sources
from actors.runtime.errors import Refusal

# A report waits this long for its source maps.
TIMEOUT = 5.0

_FRAME = re.compile(r"(\s+at (?:[^(]*\()?)([\w-]+://\S+?):(\d{1,9})(?::(\d{1,9}))?(\)?)")
# A browser never runs such a file as it was written.
_COMPILED = re.compile(r"^webpack-internal:|\.(?:[cm]?ts|[jt]sx|vue|svelte|astro)$")
# Asking for a page again might repeat what the page does, so only scripts are downloaded.
_SCRIPT = re.compile(rf"\.[cm]?js$|{_COMPILED.pattern}")


async def with_source_lines(lines: list[str], named_origin: str, url: str) -> list[str]:
    """A frame of a compiled file that has no usable map loses its line, which would mislead."""

    async def download(address: str) -> str:
        from actors.service.fetching import get  # Only a report with a stack needs an HTTP client.

        with suppress(Refusal):
            direct = urlsplit(url)
            response = await get(f"{direct.scheme}://{direct.netloc}", address.removeprefix(named_origin))
            return response.body.decode(errors="replace")
        return ""

    async def mapped(frame: re.Match[str]) -> str:
        before, script, line, column, after = frame.groups("1")
        path = script.partition("?")[0]
        if script.startswith(f"{named_origin}/") and _SCRIPT.search(path) and "node_modules" not in path:
            with trio.move_on_at(deadline):
                if place := await sources.mapped(script, int(line) - 1, int(column) - 1):
                    return f"{before}{place[0]}:{place[1]}{after}"
        return f"{before}{path}{after}" if _COMPILED.search(path) else frame[0]

    sources, deadline = Sources(download), trio.current_time() + TIMEOUT
    return [await mapped(frame) if (frame := _FRAME.fullmatch(line)) else line for line in lines]
