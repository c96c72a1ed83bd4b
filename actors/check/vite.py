"""Whether Vite serves an older copy of a module than the file holds."""

import base64
import json
import re
from contextlib import suppress
from urllib.parse import quote, urlsplit

import trio

from actors.check.browser.urls import origin_of
from actors.check.edits import Edit
from actors.check.monitor import Monitor
from actors.runtime.files import open_for_reading
from actors.runtime.threads import in_thread
from actors.service.fetching import MAX_BODY, NoResponse, get

VITE_TIMEOUT = 2.0

_HAS_IMPORTS = re.compile(r"\bimport\b|\bfrom\s*[\"']")


async def vite_has_missed(monitor: Monitor, edit: Edit, name: str) -> bool:
    """Vite's watcher drops a change that comes within 50 ms of another, and Vite then serves the older copy.

    Only a module that Vite's log names is requested, because Vite would compile any other just for us.
    """
    service, lines = monitor.service, monitor.lines_since(edit.time - 1)
    named_at = [logged_at for logged_at, text in lines if "[vite]" in text and name in text]
    if not (service.url and named_at):
        return False
    base = "/" if service.path else urlsplit(service.url).path
    with trio.move_on_after(VITE_TIMEOUT), suppress(NoResponse, OSError, ValueError, LookupError, TypeError):
        module = (await get(origin_of(service.url), base + quote(name, safe="/@$[]()+"))).body
        encoded_map = module.split(b"sourceMappingURL=data:")[1:][-1].split(b",")[1]
        [served] = json.loads(base64.b64decode(encoded_map))["sourcesContent"]
        # If no plugin has compiled the file, the source map holds the file with its imports rewritten.
        if module.startswith(served.encode()) and _HAS_IMPORTS.search(served):
            return named_at[-1] < edit.time
        on_disk = await in_thread(_words, edit.path)
        return bool(served.lstrip("\ufeff").split() != on_disk)
    return False


def _words(path: str) -> list[str]:
    with open(open_for_reading(path), encoding="utf-8-sig") as file:
        return file.read(MAX_BODY).split()
