"""Cleans and limits the lines that a browser tab reports for its service's log. No I/O."""

import math
import re

from actors.net.urls import without_url_secrets

MAX_REPORT = 16 * 1024
# For all tabs of a service. This fits several errors with stacks, and cannot displace the service's output.
MAX_LINES, PERIOD = 100, 10.0


def cleaned(lines: list[str], host: str) -> list[str]:
    # The site's own `/app.js` becomes `app.js`, as in the project. The root page keeps its slash.
    own_origin = re.compile(rf"http://{re.escape(host)}(?:/(?=[\w@%.~-])|(?=/))")
    return [own_origin.sub("", without_url_secrets(line)) for line in lines]


class ReportLimit:
    def __init__(self) -> None:
        self._until = -math.inf
        self._offered = 0

    def admit(self, lines: list[str], now: float) -> list[str]:
        if now >= self._until:
            self._until, self._offered = now + PERIOD, 0
        room = MAX_LINES - self._offered
        self._offered += len(lines)
        if room < 0 or len(lines) <= room:
            return lines if room > 0 else []
        return [*lines[:room], f"more than {MAX_LINES} lines in {PERIOD:g} s; the rest are left out"]
