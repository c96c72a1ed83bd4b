"""Real projects by name, in a real browser."""

import hashlib
import os
import shutil
import sys
import time

import pytest
from playwright.sync_api import expect

from tests.support.git import git, with_worktree
from tests.support.named import UPSTREAM, raw
from tests.support.npm import NEXT_OFFLINE, next_project, npm_project
from tests.support.processes import FIXTURES
from tests.support.waiting import until


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def has_our_script(page):
    """It has run, and has left no element."""
    return page.evaluate(
        """performance.getEntriesByName(location.origin + "/__nursery/tab.js").length === 1
        && !document.querySelector("script[src*=__nursery]")"""
    )


def tab_lines(client, key):
    return client.service("logs", id=key, grep="[browser]")["log"]


def throw(client, page, words):
    """Gives the line in the log of `web`."""
    page.evaluate("words => setTimeout(() => { throw new Error(words); })", words)
    return until(lambda: [line for line in tab_lines(client, "web") if words in line])[0]


def verdict_of(client):
    return client.serve("check", browser=False)["value"]["check"]


def test_vite_runs_and_hot_reloads(world, page):
    npm_project("vite-app", world.project)
    client = world.client({"npm_config_update_notifier": "false"})
    service = client.service("register", name="web", cmd="npm run dev -- --port $PORT", wait=25)
    with page.expect_console_message(lambda message: "connected" in message.text):
        page.goto(service["namedUrl"])
    expect(page.locator("#route")).to_have_text("route /")
    page.evaluate("window.kept = true")
    edit(world.project / "src" / "style.css", "0, 128, 0", "1, 2, 3")
    expect(page.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
    assert page.evaluate("window.kept") and has_our_script(page)
    assert page.errors == []

    edit(script := world.project / "src" / "main.js", "`route ", "`at ")
    expect(page.locator("#route")).to_have_text("at /")
    saved = script.stat().st_mtime_ns
    throw(client, page, "by a click")
    assert not verdict_of(client)["ok"]
    assert script.stat().st_mtime_ns == saved

    source = (
        "type Cart = {\n  total: number;\n};\n\nexport function pay(cart: Cart) {\n  return cart.total;\n}\n"
    )
    (world.project / "src" / "pay.ts").write_text(source)
    page.evaluate("import('/src/pay.ts?t=1').then(({ pay }) => setTimeout(pay))")
    [frame] = until(lambda: [line for line in tab_lines(client, "web") if "pay.ts" in line])
    assert frame.endswith("    at pay (src/pay.ts:6)")


@pytest.mark.exhaustive
def test_next_hydrates_and_hot_reloads(world, page):
    next_project(world.project)
    client = world.client(NEXT_OFFLINE)
    service = client.service("register", name="web", cmd="npm run dev", wait=25)
    page.goto(service["namedUrl"], timeout=120_000)
    expect(page.get_by_role("heading")).to_have_text("hydrated")
    page.evaluate("window.kept = true")
    edit(world.project / "app" / "page.js", "{stage}", "{stage} and edited")
    expect(page.get_by_role("heading")).to_have_text("hydrated and edited")
    assert page.evaluate("window.kept") and has_our_script(page)
    assert page.errors == []
    page.wait_for_timeout(1100)  # Past TURBOPACK_MS of the tab's script.
    with page.expect_request("**/__nursery/report*") as report:
        page.evaluate("console.error('by a click')")
    up_to_date_at = int(report.value.url.partition("?")[2]) / 1000
    assert up_to_date_at > (world.project / "app" / "page.js").stat().st_mtime


def test_a_django_form_posts_with_csrf_on(client, page):
    command = f"{sys.executable} {FIXTURES / 'django-form' / 'form.py'} runserver --noreload $PORT"
    page.goto(client.service("register", cmd=command, wait=25)["namedUrl"])
    assert has_our_script(page)
    page.get_by_role("button").click()
    expect(page.get_by_role("heading")).to_have_text("Thanks")


def test_two_worktrees_keep_separate_cookies(world, client, page):
    git(
        world.project,
        "worktree",
        "move",
        with_worktree(world.project),
        other := world.project.with_name("功能分支"),
    )
    urls = [
        client.service("register", name="web", kind="static", dir=str(folder))["namedUrl"]
        for folder in (world.project, other)
    ]
    for number, url in enumerate(urls):
        page.goto(url)
        assert page.evaluate("document.cookie") == ""
        page.evaluate(f"document.cookie = 'user={number}'")
    page.goto(f"http://web-功能分支.localhost:{world.proxy_port}/")
    assert page.evaluate("document.cookie") == "user=1"
    page.goto(urls[0])
    assert page.evaluate("document.cookie") == "user=0"


def test_what_goes_wrong_in_a_tab_reaches_the_log(world, client, page):
    (world.project / "index.html").write_text(
        "<!doctype html><script src=gone.js></script><script src=app.js></script><img src=''>"
    )
    (world.project / "app.js").write_text(
        """console.error("%s is %o", "cart", {empty: true});
        Promise.reject(new RangeError("no stock"));
        for (const _ of "abc") setTimeout(function pay() { null.total; });
        const draft = Proxy.revocable({}, {});
        draft.revoke();
        console.error(draft.proxy, {error: new Error("inner", {cause: "rain"})});
        dispatchEvent(new ErrorEvent("error", {message: "ResizeObserver loop limit exceeded"}));
        setTimeout(() => console.error("last"), 50);"""
    )
    page.goto(client.service("register", name="web", kind="static")["namedUrl"])
    lines = until(lambda: (log := tab_lines(client, "web")) and log[-1].endswith("last") and log)
    assert sorted(line.removeprefix("[browser] ") for line in lines) == [
        "    at app.js:2:24",
        "    at pay (app.js:3:65)",
        "Uncaught (in promise) RangeError: no stock",
        "Uncaught TypeError: Cannot read properties of null (reading 'total')",
        'console.error: [object] {"error":"Error: inner, caused by rain"}',
        'console.error: cart is {"empty":true}',
        "console.error: last",
        "failed to load script gone.js",
    ]
    assert has_our_script(page)
    assert "last" in page.errors


def test_no_secret_in_a_url_reaches_the_log(world, client, page):
    (world.project / "index.html").write_text(
        """<!doctype html><script src="gone.js?key=secret"></script><script>
        console.error("at", location.href, new URL("https://ada:secret@a.test/b"));
        console.error("a".repeat(2462), "https://ada:secret-and-so-on@a.test/");
        setTimeout(function pay() { throw new Error(`no login at ${location}`); });
        fetch("/me?token=secret").then(console.error).then(() => setTimeout(console.error, 50, "last"));
        </script>"""
    )
    page.goto(client.service("register", name="web", kind="static")["namedUrl"] + "?code=secret#id=secret")
    until(lambda: "[browser] console.error: last" in tab_lines(client, "web"))
    log = client.service("logs", id="web")["log"]
    assert {
        "[browser] failed to load script gone.js",
        '[browser] console.error: at / "https://a.test/b"',
        "[browser] Uncaught Error: no login at /",
        "[browser]     at pay (/:4:43)",
        "[browser] console.error: Response 404 from me",
    } <= set(log)
    assert [file for file in world.home.rglob("*.log") if b"secret" in file.read_bytes()] == []


def test_a_static_site_swaps_css_reloads_and_is_watched_only_while_a_tab_is_open(world, client, page):
    def build(heading):
        (site / "css").mkdir(parents=True)
        (site / "css" / "a.css").write_text("h1 { color: rgb(1, 1, 1) }")
        (site / "index.html").write_text(
            f"<!doctype html><link rel=stylesheet href=css/a.css><h1>{heading}</h1>"
        )

    def watches():
        folder = f"/proc/{client.nursery.pid}/fd"
        return [fd for fd in os.listdir(folder) if "inotify" in os.path.realpath(f"{folder}/{fd}")]

    site = world.project / "dist"
    build("first")
    url = client.service("register", name="web", kind="static", dir=str(site))["namedUrl"]
    assert not watches()
    page.goto(url)
    page.evaluate("window.kept = true")
    edit(site / "css" / "a.css", "1, 1, 1", "2, 2, 2")
    expect(page.locator("h1")).to_have_css("color", "rgb(2, 2, 2)")
    assert page.evaluate("window.kept") and watches()

    page.evaluate("() => { window.fetch = async () => Response.json([]); }")  # As a prototype's mock API.
    edit(site / "index.html", "first", "second")
    expect(page.locator("h1")).to_have_text("second")
    for heading, seconds in (("built slowly", 1.5), ("built at once", 0)):
        shutil.rmtree(site)
        page.wait_for_timeout(seconds * 1000)
        build(heading)
        expect(page.locator("h1")).to_have_text(heading)
    page.close()
    until(lambda: not watches())


def test_a_tab_on_an_apps_route_follows_its_site_through_a_stop_and_a_move(world, client, page):
    (other := world.project / "other").mkdir()
    (other / "index.html").write_text("<h1>moved</h1>")
    with page.expect_websocket() as changes:
        page.goto(client.service("register", name="web", kind="static")["namedUrl"] + "a/route")
    client.service("stop", id="web")
    with changes.value.expect_event("framereceived") as frame:
        (world.project / "prod.env").write_text("A=1")
        edit(world.project / "index.html", "home", "edited")
    assert "prod.env" not in frame.value
    client.service("start", id="web")
    expect(page.locator("h1")).to_have_text("edited")
    client.service("register", id="web", dir=str(other))
    expect(page.locator("h1")).to_have_text("moved")


def test_check_does_not_repeat_what_a_page_from_before_the_mend_still_throws(world, client, page):
    command = f"{sys.executable} -m http.server -b 127.0.0.1 $PORT"
    page.goto(client.service("register", name="web", cmd=command)["namedUrl"])
    for no_code in ("orders.json", "a.css", "NOTES.md"):
        (world.project / no_code).write_text("[]")
    assert throw(client, page, "present") == "[browser] Uncaught Error: present"
    assert not verdict_of(client)["ok"]

    (world.project / "app.js").write_text("// mended")
    page.add_script_tag(url="/app.js")  # As a lazy route does.
    assert throw(client, page, "before") == "[browser] (old page) Uncaught Error: before"
    assert "    at " in client.text("logs", id="web", grep="Error: before")
    verdict = verdict_of(client)
    assert verdict["ok"] and "loaded before the last edit" in str(verdict["notes"])

    page.add_script_tag(url=f"/app.js?t={time.time_ns() // 10**6}")  # As a hot reload does.
    until(lambda: "old page" not in throw(client, page, f"after {time.monotonic()}"))
    assert not verdict_of(client)["ok"]


def test_the_page_of_a_stopped_service_reloads_when_it_is_back(client, page):
    page.goto(client.service("register", name="web", kind="static", start=False)["namedUrl"])
    expect(page.locator("h1")).to_have_text("web is stopped")
    client.service("start", id="web")
    expect(page.locator("h1")).to_have_text("home")


def test_another_sites_page_cannot_start_a_service_but_a_click_does(world, client, page):
    lazy = client.service("register", name="lazy", cmd=UPSTREAM, onDemand=True, start=False)["namedUrl"]
    (world.project / "index.html").write_text(
        f"<img src={lazy}><iframe src={lazy}></iframe><script src={lazy}></script><a href={lazy}>open</a>"
    )
    page.goto(client.service("register", kind="static")["namedUrl"])
    page.evaluate("url => fetch(url, {mode: 'no-cors'})", lazy)
    page.evaluate(
        "url => new Promise(done => new WebSocket(url).onerror = () => done())", lazy.replace("http", "ws")
    )
    assert client.show("lazy")["status"] == "stopped"
    page.get_by_role("link").click()
    expect(page.locator("body")).to_contain_text("x-forwarded-host")


@pytest.mark.parametrize(
    ("head", "body", "has_script"),
    [
        (b"Content-Security-Policy: default-src 'self'\r\n", "<meta charset=utf-8><h1>商店".encode(), True),
        (
            b"Content-Security-Policy: script-src 'nonce-a'\r\n",
            "<meta charset=utf-8><h1>商店".encode(),
            False,
        ),
        (b"", "<meta charset=gbk><h1>商店".encode("gbk"), True),
        (b"", "<h1>商店".encode("utf-16"), False),
    ],
    ids=["own origin", "nonce", "GBK", "UTF-16"],
)
def test_policies_and_character_sets_survive(shared, page, head, body, has_script):
    page.goto(shared.origin + raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n" + head + b"\r\n" + body))
    expect(page.locator("h1")).to_have_text("商店")
    assert has_our_script(page) is has_script
    assert page.errors == []


def test_reports_survive_a_handler_that_logs_twice_throws_and_navigates(world, client, page):
    (world.project / "index.html").write_text(
        """<button onclick="console.error('one'); console.error('two'); location = 'b.html'; null.a">"""
    )
    (world.project / "b.html").write_text("<h1>b</h1>")
    page.goto(client.service("register", name="web", kind="static")["namedUrl"])
    page.evaluate("document.querySelector('button').click()")
    expect(page.locator("h1")).to_have_text("b")
    for words in ("error: one", "error: two", "Uncaught TypeError"):
        assert client.service("logs", id="web", grep=words, wait=30)["log"]


def test_the_waiting_page_follows_its_service_and_keeps_a_form(world, client, page):
    form = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"
    form += b"<form method=post action=/order><button name=a value=1>"
    page.goto(client.service("register", name="web", cmd=UPSTREAM)["namedUrl"].rstrip("/") + raw(form))
    client.service("stop", id="web")
    page.get_by_role("button").click()
    expect(page.locator("h1")).to_have_text("web is stopped")
    expect(page.get_by_text("Your form was not sent.")).to_be_visible()
    client.refusal("restart", id="web", cmd="exit 3")
    expect(page.locator("h1")).to_have_text("web has crashed (exit code 3)")
    client.service("restart", id="web", cmd=UPSTREAM)
    page.get_by_role("button", name="Send the form").click()
    expect(page.locator("body")).to_contain_text(hashlib.sha256(b"a=1").hexdigest())
    assert [line for line in client.service("logs", id="web")["log"] if "order" in line] == [
        "asked POST /order"
    ]


def test_an_event_source_resumes_after_a_stop(client, page):
    origin = client.service("register", name="web", cmd=UPSTREAM)["namedUrl"].rstrip("/")
    page.goto(origin)
    stream = raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nretry: 50\ndata: 1\n\n|")
    events = "type => new Promise(done => source.addEventListener(type, () => done(source.readyState)))"
    page.evaluate(
        "url => new Promise(done => (window.source = new EventSource(url)).onmessage = () => done())", stream
    )
    client.service("stop", id="web")
    assert [page.evaluate(events, "error") for _ in range(2)] == [0, 0]
    client.service("start", id="web")
    page.wait_for_function("source.readyState === EventSource.OPEN")
