"""What a service's actor can be asked."""

import msgspec

from actors.runtime.mailbox import Message, Request
from actors.sandbox.policy import Policy
from actors.service.logs.buffer import Excerpt
from actors.service.states import Phase
from actors.service.vitals import State


class Prerequisites(Request[dict[str, int]], frozen=True):
    """To the fleet: start what a row's `after` names, as `Start` does. Answered once they are all ready.

    The answer has the value of each `PORT_<NAME>`.
    """

    key: str
    limit: Policy | None = None
    since: int = 0


class Retire(Message, frozen=True):
    """To the fleet: stop a service that nobody asks for, unless one that runs is `after` it."""

    service_id: str


class Drain(Request[None], frozen=True):
    """To the proxy, before a restart: answered when it has no request under way at this service."""

    subdomain: str


class Unused(Request[float], frozen=True):
    """To the proxy: for how many seconds nobody has used this name. 0 while names lead nowhere."""

    subdomain: str


class Recheck(Message, frozen=True):
    """The row has changed, or the run has answered or ended. The actor looks for itself what is so."""


class Launch(Request[Phase], frozen=True):
    """Answered at once, with the phase that it found; `Settle` waits for the result.

    Refused with `Claimed` if another nursery owns it. The fields are those of the fleet's `Start`.
    """

    restart: bool = False
    limit: Policy | None = None
    since: int = 0
    needed: bool = False


class Halt(Request[None], frozen=True):
    """Answered when the run is over and nothing of it is left."""


class Disown(Request[bool], frozen=True):
    """Give the service up if it has exited, and is not done. Answered with whether it is now nobody's."""


class Settle(Request[None], frozen=True):
    """Answered when it is neither starting nor stopping; or when it is stuck, unless `patient`."""

    patient: bool = True


class Describe(Request[State], frozen=True):
    pass


class ReadLog(Request[Excerpt], frozen=True):
    grep: str = ""
    since: int = 0
    lines: int = 0


class FromBrowser(Request[None], frozen=True):
    """Lines for the log, which marks them. They are dropped unless there is a run."""

    lines: tuple[str, ...]


class Ended(msgspec.Struct, frozen=True):
    """A run's last word. `crashed` is a failure after launch, which `keepAlive` may retry."""

    exit_code: int | None = None
    error: str | None = None
    crashed: bool = False


class RetryDue(Message, frozen=True):
    """A retry comes through the mailbox, so that a stop can get in first."""


ServiceMessage = Recheck | Launch | Halt | Disown | Settle | Describe | ReadLog | FromBrowser | RetryDue
