"""The errors that a caller is meant to read. Any other exception is a bug of ours."""

import errno
import os
from contextlib import suppress
from typing import NamedTuple


class Refusal(Exception):
    """A request cannot be met. The message says what happened and what to do next."""


class Cause(NamedTuple):
    """The wording of a common message, and a code by which the panel puts it in a person's words.

    A message travels as text, also from nurseries of other versions, and is known again by this wording.
    `field` is the one of a definition that would mend it.
    """

    code: str
    wording: str
    field: str = ""

    def __call__(self, **values: object) -> str:
        return self.wording.format(**values)


class NoAnswer(Refusal):
    """The actor that was asked is stuck or has shut down."""


class ActorCrashed(NoAnswer):
    """The actor crashed with the request in hand. It is being restarted, so asking again may work."""


class Shortage(Refusal):
    """The machine has run out of something. That is nobody's bug, and passes."""


_REMEDIES = {
    errno.EMFILE: "stop some services, or raise the host's limit (ulimit -n)",
    errno.ENFILE: "end some programs",
    errno.ENOMEM: "end some programs",
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space",
}


def _installation() -> int | None:
    with suppress(OSError):
        return os.stat(__file__).st_ctime_ns
    return None


_LOADED_FROM = _installation()


def internal(error: Exception, where: str = "") -> Refusal:
    """For a bug. Code is loaded at its first use, so after an upgrade the old and the new may not fit."""
    words = f"internal error{f' in {where}' * bool(where)}: {error!r}"
    if _installation() != _LOADED_FROM:
        return Refusal(f"dsh-nursery was upgraded while it ran; restart its host ({words})")
    return Refusal(words)


def lone(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def expected(error: BaseException | None) -> Refusal | None:
    """What to tell the caller, unless the error is a bug."""
    match error:
        case Refusal():
            return error
        case MemoryError():
            return expected(OSError(errno.ENOMEM, ""))
        case OSError(errno=int(code)) if code in _REMEDIES:
            return Shortage(f"{os.strerror(code)}; {_REMEDIES[code]}")
        case BaseExceptionGroup() if all(map(expected, error.exceptions)):
            return expected(error.exceptions[0])
    return None
