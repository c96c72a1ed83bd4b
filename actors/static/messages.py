"""What the static-file actor can be asked."""

from actors.runtime.errors import Cause
from actors.runtime.mailbox import Request

ENTRY_MISSING = Cause("entry-missing", "its entry {entry} is not a file of the site", "entry")
ENTRY_MISNAMED = Cause("entry-misnamed", ENTRY_MISSING.wording + "; its HTML files are {files}", "entry")


class OpenSite(Request[None], frozen=True):
    """Serve `root` on 127.0.0.1. Answered once the port listens; refused if it cannot be bound."""

    port: int
    root: str
    entry: str = ""
    path: str = ""


class CloseSite(Request[None], frozen=True):
    """Answered once the listener and every connection are closed. Harmless if the site is not open."""

    port: int


class NextFailures(Request[tuple[str, ...]], frozen=True):
    """Wait for the lines that the site has logged since the last asking. Refused if the site is gone."""

    port: int


StaticMessage = OpenSite | CloseSite | NextFailures
