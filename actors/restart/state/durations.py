"""Spans of time as people write them, in English or Chinese."""

import re
import unicodedata

_DIGITS = "零一二三四五六七八九"
_AMOUNT = rf"\d{{1,6}}(?:\.\d+)?|half an?|an?|[{_DIGITS}十两半]{{1,3}}"
_UNITS = {
    1: "seconds?|secs?|s|秒钟?",
    60: "minutes?|mins?|m|分钟?",
    3600: "hours?|hrs?|h|个?小时",
}
_PART = re.compile(rf" ?(?:and )?({_AMOUNT}) ?(?:{'|'.join(f'({it})' for it in _UNITS.values())})")


def plain(text: str) -> str:
    """Without differences of case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def seconds_in(span: str) -> float | None:
    """For a `plain` text such as `5m`, `1 min 30 s` or `两分钟`. Each amount needs its unit."""
    seconds, position = 0.0, 0
    while part := _PART.match(span, position):
        if (amount := _amount(part[1])) is None:
            return None
        seconds += amount * next(size for size, unit in zip(_UNITS, part.groups()[1:], strict=True) if unit)
        position = part.end()
    return seconds if position and position == len(span) else None


def _amount(text: str) -> float | None:
    if text[0].isdecimal():
        return float(text)
    if text.isascii() or text == "半":
        return 1 if text in ("a", "an") else 0.5
    tens, ten, ones = text.replace("两", "二").rpartition("十")
    if len(tens) > 1 or len(ones) > 1 or not set(tens + ones) <= set(_DIGITS):
        return None
    return (10 * _DIGITS.index(tens or "一") if ten else 0) + _DIGITS.index(ones or "零")
