"""Reading settings as people write them. What can mean only one thing is understood, and the rest is named.

An argument wins over the plugin's config, and that over the default.
"""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import msgspec

from actors.restart.state.durations import plain, seconds_in
from actors.restart.state.options import MAX_DELAY, Fallback, Options
from actors.runtime.errors import Refusal

MAX_REASON = 400
MAX_SHOWN = 60

_RANGES = {
    "delaySeconds": (0, MAX_DELAY),
    "quietSeconds": (0, 600),
    "maxWaitSeconds": (0, 3600),
    "graceSeconds": (0, 120),
    "healthSeconds": (0, 900),
    "confirmTimeoutMs": (5000, 600_000),
    "resumeDelayMs": (0, 600_000),
    "resumeRetries": (1, 100),
    "resumeRetryDelayMs": (0, 600_000),
    "maxRestarts": (1, 1000),
    "restartWindowSeconds": (0, 86_400),
}
_ON, _OFF = ("true", "yes", "on", "1"), ("false", "no", "off", "0", "never")
# A short wait and the fallback `now` would get around the question as well as `confirm: false` does.
_OF_THE_QUESTION = ("confirm", "confirmFallback", "confirmTimeoutMs")


class _Unusable(Exception):
    """A guess at this value could turn a dry run or a question into a restart."""


@dataclass(frozen=True)
class Config:
    """`notes` say what was not taken as written. With any of `faults`, nothing may be scheduled."""

    options: Options = field(default_factory=Options)
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    # The keys that no argument changes, each with the line of the config that says so.
    _fixed: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_plugin(cls, given: Mapping[str, object]) -> Self:
        config = cls().overridden(given, "in the plugin's config, ")
        values = msgspec.to_builtins(config.options)
        fixed = {name: f"{name}: true" for name in ("dryRun", "force") if values[name]}
        if _word(given.get("confirm")) == "always":
            fixed |= dict.fromkeys(_OF_THE_QUESTION, "confirm: always")
        return replace(config, _fixed=fixed)

    def overridden(self, given: Mapping[str, object], where: str = "") -> Self:
        values: dict[str, Any] = msgspec.to_builtins(self.options)
        notes, faults = list(self.notes), list(self.faults)
        for name, written in given.items():
            if name not in values:
                notes.append(f"{where}the key {_shown(name)} is unknown{_hint(name)}")
            elif written is not None:
                said = f"{where}{name}: {_shown(written)}"
                try:
                    value, remark = _read(name, written, values[name])
                except _Unusable as fault:
                    faults.append(f"{said} {fault}")
                    continue
                if name in self._fixed and value != values[name]:
                    remark = f"has no effect, because the plugin's config has {self._fixed[name]}"
                else:
                    values[name] = value
                notes += [f"{said} {remark}"] if remark else []
        options = msgspec.convert(values, Options)
        return replace(self, options=options, notes=tuple(notes), faults=tuple(faults))

    def check(self) -> None:
        if self.faults:
            raise Refusal(f"invalid setting: {'; '.join(self.faults)}")

    @property
    def remarks(self) -> dict[str, list[str]]:
        """To be added to a result."""
        return {"notes": [*self.faults, *self.notes]} if self.faults or self.notes else {}


def _read(name: str, written: object, before: Any) -> tuple[object, str]:
    """The value, and a remark if that is not what was written."""
    if name in _RANGES:
        low, high = _RANGES[name]
        if (number := _number(name, written)) is None:
            wanted = "a time such as 90s or 5m" if name.endswith(("Seconds", "Ms")) else "a number"
            return before, f"is not {wanted}, so {before} applies"
        cut = int(min(max(number, low), high))
        return cut, "" if low <= number <= high else f"is outside {low} to {high}, so {cut} applies"
    if name == "confirmFallback":
        if meant := next((it for it in get_args(Fallback) if _word(it) == _word(written)), None):
            return meant, ""
        return "cancel", "is not ask-later, now or cancel, so cancel applies"
    if isinstance(before, bool):
        on = (*_ON, "always") if name == "confirm" else _ON
        if _word(written) not in on + _OFF:
            raise _Unusable(f"must be true{', always' * (name == 'confirm')} or false")
        return _word(written) in on, ""
    if isinstance(written, bool) or not isinstance(written, str | int | float) or "\0" in str(written):
        raise _Unusable("must be text, without a NUL character")
    return str(written).strip()[: MAX_REASON if name == "reason" else None] or before, ""


def _number(name: str, written: object) -> float | None:
    """In the unit that ends the name."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", plain(str(written)))
    with suppress(ValueError):
        return None if math.isnan(number := float(text)) else number
    if not name.endswith(("Seconds", "Ms")):
        return None
    milliseconds = re.fullmatch(r"(\d+) ?(?:ms|milliseconds?|毫秒)", text)
    seconds = float(milliseconds[1]) / 1000 if milliseconds else seconds_in(text)
    return seconds and round(seconds * (1000 if name.endswith("Ms") else 1), 3)


def _word(written: object) -> str:
    return re.sub(r"(?<=\w)[-_ ]", "", plain(str(written)))


def _hint(name: str) -> str:
    from difflib import get_close_matches

    keys, word = {_word(it): it for it in Options.__struct_encode_fields__}, _word(name)
    near = get_close_matches(word, keys, 1, 0.8) or [it for it in keys if it.startswith(word)]
    return f"; did you mean {keys[near[0]]}?" if near else ""


def _shown(written: object) -> str:
    text = json.dumps(written, ensure_ascii=False, default=str)
    return text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}…"
