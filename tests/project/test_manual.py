"""docs/projects.md and docs/stacks.md say what the code does."""

import re
from pathlib import Path

from actors.project.stacks import FRAMEWORKS

DOCS = Path(__file__).parents[2] / "docs"
MANUAL, STACKS = ((DOCS / name).read_text(encoding="utf-8") for name in ("projects.md", "stacks.md"))


def test_every_framework_has_its_row():
    for framework in FRAMEWORKS:
        [row] = re.findall(
            rf"(?m)^\| {re.escape(framework.name)} \| `{re.escape(framework.calls[0])}`.*", STACKS
        )
        assert all(it in row for it in (*framework.calls, *framework.flags, *framework.env))


def test_the_example_of_nursery_toml_is_read_without_a_note(shop):
    [example] = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    shop.write({"nursery.toml": example, "backend/manage.py": ""})
    shop.write({"frontend/package.json": {"scripts": {"dev": "vite"}}})
    assert list(shop.services()) == ["migrate", "api", "web"]
    assert shop.notes() == ""
