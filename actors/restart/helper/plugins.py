"""Which plugins a restart has failed to load. DSH boots without them, and says so only in its terminal."""

import os
from collections.abc import Iterable

import msgspec

from actors.host.messages import HostMessage
from actors.restart.dsh import FailedPlugin, ListFailedPlugins
from actors.restart.helper.last_words import without_secrets
from actors.runtime.mailbox import Mailbox

# When a service is missing, everything that needs it fails too.
MAX_LISTED = 10
MAX_CAUSE = 500

Failures = tuple[FailedPlugin, ...]


async def failed_plugins(host: Mailbox[HostMessage]) -> Failures:
    return tuple(
        msgspec.structs.replace(it, cause=without_secrets(" ".join(it.cause.split()), os.environ)[:MAX_CAUSE])
        for it in await host.ask(ListFailedPlugins())
    )


def compared(before: Failures | None, after: Failures) -> dict[str, Failures]:
    """The fields for a report. `before` is None if the old host could not say.

    Some of DSH's own never load, so those are named only when they are known to have loaded before.
    """
    known = {(it.id, it.name) for it in (filter(_is_dshs, after) if before is None else before)}
    return {
        "failed_plugins": _first(it for it in after if (it.id, it.name) not in known),
        "still_failing": _first(it for it in after if (it.id, it.name) in known and not _is_dshs(it)),
    }


def _first(failures: Iterable[FailedPlugin]) -> Failures:
    return tuple(failures)[:MAX_LISTED]


def _is_dshs(plugin: FailedPlugin) -> bool:
    return plugin.name.startswith("@deepseek-ai/")
