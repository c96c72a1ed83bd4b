"""The question card's words, in the language of the tab that the user looks at."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from actors.restart.dsh import AskUser, Viewer
from actors.restart.state.options import Fallback, Options

# On a phone a longer heading pushes the choices off the card, and it does not scroll.
MAX_REASON_SHOWN = 100


@dataclass(frozen=True)
class _Words:
    header: str
    question: str
    fallbacks: dict[Fallback, str]
    choices: tuple[str, ...]
    also_no: str
    pending: str


_ENGLISH = _Words(
    header="Restart DSH",
    question="When should DSH restart? Without an answer in {seconds} s (by {time}), {fallback}.",
    fallbacks={
        "ask-later": "it restarts 30 s later",
        "now": "it restarts at once",
        "cancel": "nothing is scheduled",
    },
    choices=("Now", "In 30 s", "In 60 s", "Cancel"),
    also_no="Same as Skip or ×",
    pending="; also calls off the pending restart",
)
_CHINESE = _Words(
    header="重启 DSH",
    question="何时重启 DSH？若 {seconds} 秒内（{time} 前）未作答，{fallback}。",
    fallbacks={"ask-later": "将再过 30 秒重启", "now": "将立刻重启", "cancel": "则不安排重启"},
    choices=("立刻", "30 秒后", "60 秒后", "取消"),
    also_no="等同于“跳过”或 ×",
    pending="；之前已安排的重启也会取消",
)
CHOICES = _ENGLISH.choices


def card(call_id: str, options: Options, viewer: Viewer, now: datetime, *, pending: bool) -> AskUser:
    """Until a tab has said which language it shows, the card has both."""
    languages = {"": (_ENGLISH, _CHINESE), "zh": (_CHINESE,)}.get(viewer.language, (_ENGLISH,))
    offset, wait = viewer.utc_offset_minutes, timedelta(milliseconds=options.confirm_timeout_ms)
    deadline = (now + wait).astimezone(None if offset is None else timezone(timedelta(minutes=offset)))

    def question(words: _Words) -> str:
        fallback = words.fallbacks[options.confirm_fallback]
        return words.question.format(seconds=wait.seconds, time=f"{deadline:%H:%M:%S}", fallback=fallback)

    reason = options.reason[:MAX_REASON_SHOWN] + "…" * (len(options.reason) > MAX_REASON_SHOWN)
    return AskUser(
        call_id,
        "restart_when",
        header=" / ".join(it.header for it in languages) + (reason and f" · {reason}"),
        question=" / ".join(map(question, languages)),
        options=tuple(map(" / ".join, zip(*(it.choices for it in languages), strict=True))),
        descriptions=("", "", "", " / ".join(it.also_no + it.pending * pending for it in languages)),
    )
