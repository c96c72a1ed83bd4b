"""A line for the terminal of DSH."""

import logging
from contextlib import suppress

from actors.host.messages import HostMessage, Identify
from actors.runtime.errors import NoAnswer
from actors.runtime.mailbox import Mailbox

logger = logging.getLogger(__name__)


async def warn(host: Mailbox[HostMessage], text: str) -> None:
    """Nothing is said once the host has gone: all fails then, and would bury the host's own error."""
    with suppress(NoAnswer):
        await host.ask(Identify())
        logger.warning("%s", text)
