"""The messages between the nursery and the driver. Each is one line of JSON, and each command has a reply.

A `deadline` is a time as `time.time` gives it.
"""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from actors.model.problem import Problem
from actors.model.verdict import Step
from actors.service.cookies import Cookie

# Most of the largest message is a screenshot, or a page's storage.
MAX_MESSAGE = 64 << 20

# A file of the project, and a line in it.
Place = tuple[str, int]

# A server holds a request for such a path open on purpose.
_LONG_POLL = re.compile(r"(?i)poll|reload|sock|event|stream|hmr|subscri|watch|wait|changes|updates")
_LONG_POLL_BY_POST = re.compile(r"/(?:poll|longpolling|socket\.io|sockjs[\w-]*)(?:/|$)")


class Hello(msgspec.Struct, frozen=True, tag=True):
    """The driver prints this. Only the nursery reads the driver's output, so only the nursery can log in."""

    port: int
    secret: str


class Storage(msgspec.Struct, frozen=True, tag=True):
    # Local storage and IndexedDB, in Playwright's form.
    origins: list[dict[str, Any]] = []
    # The tab's session storage, for each origin.
    sessions: dict[str, dict[str, str]] = {}


class Open(msgspec.Struct, frozen=True, tag=True):
    """Begins a visit. With `storage`, the browser first forgets everything else."""

    url: str
    viewport: tuple[int, int]
    storage: Storage | None
    # Whether the project has another service, to which the page may send requests under CORS.
    has_siblings: bool
    # The ports of services that do not answer. A reloader keeps its port open while its app is broken.
    silent_ports: list[int]
    cookies: list[Cookie]
    deadline: float


class Do(msgspec.Struct, frozen=True, tag=True):
    """The `goto` of the step is a whole URL."""

    number: int
    step: Step
    # How long the step waits for its target.
    target_timeout: float
    cookies: list[Cookie]
    deadline: float


class Finish(msgspec.Struct, frozen=True, tag=True):
    screenshot: bool
    # How long to wait for the answers that the page still lacks.
    answer_timeout: float
    cookies: list[Cookie]
    deadline: float


class Leave(msgspec.Struct, frozen=True, tag=True):
    """Unloads the page. Answered with the `Storage`."""


Command = Open | Do | Finish | Leave


class Exchange(msgspec.Struct, omit_defaults=True):
    """A request, and what has become of it. With neither `status` nor `error`, it has had no answer."""

    url: str
    method: str
    # `page` is the tab's own document. `data` is a fetch, an XHR or an event stream.
    kind: Literal["page", "script", "stylesheet", "data", "socket", "other"]
    time: float
    step: int = 0
    status: int | None = None
    # The browser's name for the failure. It is `net::ERR_ABORTED` if the page has given the request up.
    error: str = ""
    is_html: bool = False
    # The start of the answer, if a step has sent data and got a 4xx status.
    refusal: str = ""
    # Where a script that has failed was imported.
    places: tuple[Place, ...] = ()


class PageError(msgspec.Struct, omit_defaults=True):
    message: str
    # `logged` is `console.error`. `caught` is a render error that an error boundary has logged.
    how: Literal["thrown", "caught", "logged"]
    step: int = 0
    # The innermost comes first.
    places: tuple[Place, ...] = ()
    # The script in which the error arose, and the text of the line.
    url: str = ""
    line: str = ""
    # For a name that is not defined: whether the script or the window has a name that is nearly the same.
    is_misspelt: bool = False


class Block(msgspec.Struct, omit_defaults=True):
    """Something that the browser has refused. `url` is empty for code or style that is part of the page."""

    by: Literal["CORS", "CSP"]
    # The CSP's directive, or Chrome's name for the CORS error.
    rule: str
    url: str = ""
    step: int = 0
    places: tuple[Place, ...] = ()


class View(msgspec.Struct, frozen=True):
    """What a person would see."""

    url: str
    title: str = ""
    is_blank: bool = False
    is_loading: bool = False
    # The page is short, and its heading says that it does not exist.
    is_not_found: bool = False
    mentions_login: bool = False
    has_password_field: bool = False
    # The page is nothing but a login form.
    is_login: bool = False
    # The tool whose error overlay is there, the overlay's message, and the place that it names.
    overlay: tuple[str, str, str] | None = None


class Seen(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    """Everything since the visit began."""

    view: View
    exchanges: list[Exchange] = []
    errors: list[PageError] = []
    blocks: list[Block] = []
    dialogs: list[str] = []
    cookies: list[Cookie] = []
    # Why the command's step does not hold.
    failure: Problem | None = None
    # Why the command did not end. `stuck` means that the page's script has long kept the tab busy.
    unfinished: Literal["", "late", "stuck", "crashed"] = ""
    # These two only answer `Finish`. The outline has a role and a name for each item, in the page's order.
    outline: list[tuple[str, str]] = []
    screenshot: bytes = b""
    # When the page was last seen to give a server's own code something to do. Loading a script does not.
    last_call: float = 0.0


class Broken(msgspec.Struct, frozen=True, tag=True):
    """The browser itself does not work."""

    reason: str


Reply = Seen | Storage | Broken


def is_refused_write(exchange: Exchange) -> bool:
    """Whether a step has made the page send data, and a server on this machine has answered with 4xx."""
    is_write = exchange.kind == "data" and exchange.method not in ("GET", "HEAD", "OPTIONS")
    return is_write and exchange.step > 0 and exchange.status in range(400, 500) and is_local(exchange.url)


def lacking_answers(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """The page's requests for data that are still open. A path that has been answered before is polled."""
    data = [exchange for exchange in exchanges if exchange.kind == "data" and is_local(exchange.url)]
    polled = {urlsplit(done.url).path for done in data if done.status and done.method == "GET"}

    def may_stay_open(exchange: Exchange) -> bool:
        path = urlsplit(exchange.url).path
        if exchange.method == "GET":
            return path in polled or bool(_LONG_POLL.search(path))
        return bool(_LONG_POLL_BY_POST.search(path))

    return [sent for sent in data if not (sent.status or sent.error or may_stay_open(sent))]


def is_local(url: str) -> bool:
    """Whether the URL leads to this machine."""
    with suppress(ValueError):
        host = urlsplit(url.removeprefix("blob:")).hostname or ""
        if f".{host}".endswith(".localhost"):
            return True
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return False


def origin_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])
