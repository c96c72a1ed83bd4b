"""The codes of common causes, and their wording for people."""

import re
from pathlib import Path

import pytest

from gateway.http.causes import CAUSES, explained
from gateway.http.server import PANEL

DOCS = Path(__file__).parents[3] / "docs"
BLANK = r"\{(\w+)\}"


@pytest.mark.parametrize("cause", CAUSES, ids=lambda it: it.code)
def test_a_cause_is_known_by_its_wording_and_the_panel_and_the_manual_have_it(cause):
    values = {
        it: it if f"({{{it}}})" in cause.wording else f"an (odd) {it}."
        for it in re.findall(BLANK, cause.wording)
    }
    for added in ("", "; web (svc-1) stays registered\nexited with code 9"):
        found = explained(cause(**values) + added)
        assert (found.code, found.values) == (cause.code, values)
    for language in ("en", "zh"):
        strings = (PANEL / f"strings.{language}.js").read_text(encoding="utf-8")
        [text] = re.findall(rf'"cause\.{cause.code}":\s+"(.+)"', strings)
        assert set(re.findall(BLANK, text)) <= values.keys()
    manual = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert f"`{cause.code}`" in manual


def test_what_a_service_has_printed_is_no_cause_of_ours():
    assert explained("does not answer: Error: exited with code 1").code == ""
