"""Whether Vite has missed an edit: its watcher drops a change that comes within 50 ms of another."""

import base64
import json
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from actors.check.edits import Edit
from actors.check.subject import Subject
from actors.runtime.files import open_for_reading
from actors.runtime.threads import in_thread
from actors.service.fetching import MAX_BODY, NoResponse, get

PATIENCE = 2.0

_REWRITTEN = re.compile(r"\bimport\b|\bfrom\s*[\"']")


async def serves_older_copy(subject: Subject, edit: Edit) -> bool:
    """Only a module that Vite has named is asked for, since it would compile any other just for us."""
    service, lines = subject.service, subject.lines_since(edit.time - 1)
    named = [at for at, text in lines if "[vite]" in text and edit.name in text]
    if not (service.url and named):
        return False
    address = urlsplit(service.url)
    base = "/" if service.path else address.path
    with trio.move_on_after(PATIENCE), suppress(NoResponse, OSError, ValueError, LookupError, TypeError):
        module = (await get(f"{address.scheme}://{address.netloc}", base + edit.name)).body
        source_map = json.loads(
            base64.b64decode(module.split(b"sourceMappingURL=data:")[1:][-1].split(b",")[1])
        )
        [served] = source_map["sourcesContent"]
        # The map of a file that no plugin has compiled holds it with its imports rewritten.
        if module.startswith(served.encode()) and _REWRITTEN.search(served):
            return named[-1] < edit.time
        return bool(
            served.lstrip("\ufeff").split() != await in_thread(_words, os.path.join(service.dir, edit.name))
        )
    return False


def _words(path: str) -> list[str]:
    with open(open_for_reading(path), encoding="utf-8-sig") as file:
        return file.read(MAX_BODY).split()
