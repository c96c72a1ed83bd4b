"""Asking the user: when to restart, and whether a sandboxed session may choose the command.

An answer may be in English or Chinese. The fallback is only for a timeout, or for nobody to ask: a card that
is closed or skipped, an answer that is not understood and a question that fails never restart.
"""

import json
import re
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from actors.host.messages import HostMessage, HostRefusal, NoHost
from actors.restart.dsh import AskApproval, DescribeViewer, Viewer
from actors.restart.schedule.card import CHOICES, card
from actors.restart.state.durations import plain, seconds_in
from actors.restart.state.options import MAX_DELAY, Options
from actors.restart.state.report import now
from actors.runtime.errors import Refusal
from actors.runtime.mailbox import LONGEST, Mailbox

APPROVAL_PATIENCE = 120.0
# Even "now" leaves time for the reply and the session's log.
NOW_SECONDS = 3

_NOW = re.compile(r"(?:restart |right )?now|immediately|(?:立刻|立即|马上|现在)(?:重启)?吧?")
_CANCEL = re.compile(
    r"cancel|no|nope|never|not now|stop|don'?t(?: restart)?"
    r"|取消(?:重启)?|不(?:要|用)?(?:重启)?了?|别(?:重启)?|否|算了"
)
# The whole answer must be a span of time: "not before 5" and "at 5" have a number too.
_FRAME = re.compile(r"(?:restart |重启)?(?:in |after |wait |等|过)?(.+?)(?: later|[之以]?后)?(?:再?重启)?吧?")
# The card shows each choice with its number.
_NUMBERED = re.compile(r"(?:option |choice |number |no\. ?|#|\(|选项? ?|第 ?)?([1-4])(?:\)|、| ?[个项号])?")

# For each setting: its name in the result, the choice that it stands for, and the delay.
_FALLBACKS = {
    "ask-later": ("30", "fallback-30", 30),
    "now": ("now", "now", NOW_SECONDS),
    "cancel": ("cancel", None, None),
}
_NOBODY_TO_ASK = ("NO_PROVIDER", "DELEGATED_CALLER", "CALLER_NOT_LIVE")


class Confirmation(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """`delay_seconds` is None if there is to be no restart. `pending` means that the question timed out."""

    enabled: bool = True
    asked: bool = False
    pending: bool = False
    choice: str | None = None
    delay_seconds: int | None = None
    timeout_ms: int
    error: str | None = None
    fallback: str | None = None
    would_ask: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET

    @property
    def declined(self) -> bool:
        return self.asked and not self.pending and self.delay_seconds is None


async def confirm(
    host: Mailbox[HostMessage], call_id: str, options: Options, *, pending: bool = False
) -> Confirmation:
    """`pending` says that there is an earlier restart, which a no would call off."""
    timeout_ms = options.confirm_timeout_ms
    fallback, choice, delay = _FALLBACKS[options.confirm_fallback]
    outcome = partial(Confirmation, enabled=options.confirm, timeout_ms=timeout_ms)
    unanswered = partial(outcome, choice=choice, delay_seconds=delay, fallback=fallback)
    if not options.confirm:
        return outcome(delay_seconds=options.delay_seconds)
    if options.dry_run:
        question = {"options": CHOICES, "timeoutMs": timeout_ms, "fallback": fallback}
        return outcome(delay_seconds=options.delay_seconds, would_ask=question)

    viewer = Viewer("en")
    with suppress(Refusal):  # The plugin may be the copy of an earlier version.
        viewer = await host.ask(DescribeViewer())
    asking = card(call_id, options, viewer, now(), pending=pending)
    try:
        with trio.move_on_after(timeout_ms / 1000):
            return _understood(await host.ask(asking, within=LONGEST), asking.options, timeout_ms)
    except Refusal as refusal:
        code = refusal.code if isinstance(refusal, HostRefusal) else ""
        if isinstance(refusal, NoHost) or code in _NOBODY_TO_ASK:
            return unanswered(error="no-asker")
        if code == "ASK_CANCELLED":
            return outcome(asked=True, error="the user closed the card")
        return outcome(error=f"the question failed: {refusal}")
    return unanswered(asked=True, pending=True)


def _understood(answer: str, shown: tuple[str, ...], timeout_ms: int) -> Confirmation:
    answered = partial(Confirmation, asked=True, timeout_ms=timeout_ms)
    if not answer.strip():
        return answered(error="the user skipped the question")
    text = plain(CHOICES[shown.index(answer)] if answer in shown else answer).strip(".!。 ")
    if numbered := _NUMBERED.fullmatch(text):
        text = plain(CHOICES[int(numbered[1]) - 1])
    if _NOW.fullmatch(text):
        return answered(choice="now", delay_seconds=NOW_SECONDS)
    if (delay := _delay_in(text)) is not None:
        return answered(choice=str(delay) if delay in (30, 60) else "custom", delay_seconds=delay)
    quoted = json.dumps(answer, ensure_ascii=False)
    return answered(
        error=None if _CANCEL.fullmatch(text) else f"the answer {quoted} was not understood as a time"
    )


def _delay_in(answer: str) -> int | None:
    """The seconds that an answer such as `45`, `in 5 minutes` or `两分钟后` stands for."""
    if not (framed := _FRAME.fullmatch(answer)):
        return None
    span = framed[1].strip()
    seconds = seconds_in(f"{span}s" if re.fullmatch(r"[\d.]+", span) else span)
    return None if seconds is None else min(int(seconds), MAX_DELAY)


async def require_approval(host: Mailbox[HostMessage], call_id: str, command: str) -> None:
    """The command would run outside the sandbox that the session is confined to."""
    card = AskApproval(
        call_id,
        en=f"Restart DSH with this command, which runs outside the sandbox: {command}",
        zh=f"使用以下命令重启 DSH（该命令在沙箱之外运行）：{command}",
    )
    try:
        outcome = await host.ask(card, within=APPROVAL_PATIENCE)
    except Refusal:
        outcome = "unavailable"
    if outcome != "allowed-once":
        raise Refusal(
            f"relaunchCommand runs outside this session's sandbox, and the user's approval was {outcome}; "
            "leave it out to restart DSH the way it was started"
        )
