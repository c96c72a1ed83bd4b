"""In Chromium, a login to a real app holds at every address that we print."""

import shutil
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.npm import NEXT_OFFLINE, next_project, npm_project
from tests.support.processes import FIXTURES

LOGINS = FIXTURES / "logins"
VITE = "node_modules/.bin/vite --port $PORT"


def log_in_everywhere(page, service, path=""):
    """Returns the host at which the browser ends when it opens the name."""
    for address in (service["url"], service["namedUrl"]):
        page.context.clear_cookies()
        page.goto(address + path, wait_until="commit", timeout=120_000)
        expect(page.get_by_role("heading")).to_have_text("Hello, guest")
        page.get_by_role("button").click()
        expect(page.get_by_role("heading")).to_have_text("Hello, Ada", timeout=120_000)
        page.goto(address + path, wait_until="commit")
        expect(page.get_by_role("heading")).to_have_text("Hello, Ada")
    return urlsplit(page.url).hostname


def vite_with_api(world, client, env, allowed=()):
    """`allowed` says which of the front end's addresses are in the API's CORS list."""
    shutil.copytree(
        LOGINS / "vite", npm_project("vite-app", world.project, sources=False), dirs_exist_ok=True
    )
    client.service(
        "register", name="api", cmd=f"{sys.executable} -m uvicorn api:app --port $PORT", start=False
    )
    web = client.service("register", name="web", cmd=VITE, env=env, after=["api"], start=False)
    (world.project / "origins").write_text(" ".join(web[key].rstrip("/") for key in allowed))
    return client.service("start", id="web", wait=25)


def test_vite_with_its_proxy_stays_on_the_name(world, client, page):
    assert log_in_everywhere(page, vite_with_api(world, client, {})) == "web-project.localhost"
    assert "fallback" not in client.show("web")


@pytest.mark.parametrize(
    "allowed", [("url", "namedUrl"), pytest.param(("url",), marks=pytest.mark.exhaustive)]
)
def test_vite_with_cors_leads_to_url_and_says_why(world, client, page, allowed):
    web = vite_with_api(world, client, {"VITE_API": "http://localhost:$PORT_API"}, allowed)
    assert log_in_everywhere(page, web, "?page=2#top") == "localhost"
    assert page.url == web["url"] + "?page=2#top"
    assert "redirects to its url, because its pages call another port" in client.text("list")
    assert client.service("logs", id="web", grep="[browser]")["log"] == []


def test_next_keeps_its_redirect_on_the_name_until_a_page_fetches_from_its_own_host(world, page):
    shutil.copytree(LOGINS / "next", next_project(world.project), dirs_exist_ok=True)
    # Some systems resolve `*.localhost`. With this, Node fails there as it does on the others.
    no_names = f"--require {LOGINS / 'no_names.cjs'}"
    client = world.client(NEXT_OFFLINE)
    web = client.service("register", name="web", cmd="npm run dev", env={"NODE_OPTIONS": no_names}, wait=25)
    assert log_in_everywhere(page, web, "account") == "web-project.localhost"
    page.goto(web["url"] + "api/greeting", timeout=120_000)
    page.goto(web["namedUrl"] + "own", wait_until="commit", timeout=120_000)
    expect(page.get_by_role("heading")).to_have_text("Fetched", timeout=120_000)
    assert page.url == web["url"] + "own"


def test_django_with_fixed_allowed_hosts_leads_to_url_and_passes_check(client, page):
    command = f"{sys.executable} {LOGINS / 'django_login.py'} runserver --noreload $PORT"
    assert (
        log_in_everywhere(page, client.service("register", name="web", cmd=command, wait=25)) == "localhost"
    )
    assert client.show("web")["fallback"] == "refusal"
    assert client.serve("check", browser=False)["value"]["check"]["ok"]
