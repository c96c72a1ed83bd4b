"""Steps in the real DSH's sandbox, and in the panel."""

import json
import re
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.control import Control
from tests.support.dsh import Dsh
from tests.support.panel import card, press
from tests.support.processes import require


def test_a_forbidden_cache_is_named_and_the_way_on_works(world, npm_app):
    require("bwrap")
    # The sandbox lets a command see this folder, but not write in it.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        (npm_app / ".npmrc").write_text("install-links=true\naudit=false\nupdate-notifier=false\n")
        dsh = Dsh(world, env={"npm_config_cache": outside}).install().start()
        text = dsh.serve(dsh.session(), "dev", setup=True).text
        assert "seems to forbid the package manager's cache" in text
        dsh.serve(dsh.session(), **json.loads(re.search(r"call (\{.*\}) and then", text)[1]))
        text = dsh.serve(dsh.session(), "dev", setup=True).text
        assert list(Path(outside).iterdir()) == []
    services = dsh.services()
    assert services["project"]["status"] == "running", text
    assert {services[name]["sandbox"]["mode"] for name in ("install-node", "copy-dotenv")} == {
        "workspace-write"
    }


def test_the_panel_lists_the_steps_and_runs_them(world, npm_app, page):
    page.goto(Control.of(world.client({"npm_config_audit": "false"})).panel_url)
    press(page, "Add service")
    form = page.get_by_role("dialog")
    form.get_by_label("Directory").fill("~/project")
    press(form, "Fill in from the project’s files")
    expect(form.get_by_role("listitem")).to_have_text(
        ["Dependencies npm install --no-save", "Dotenv files cp .env.example .env"]
    )
    press(form, "Set up and start")
    expect(card(page, "project")).to_contain_text("Running", timeout=60_000)
    expect(page.get_by_role("alert")).to_have_count(0)
