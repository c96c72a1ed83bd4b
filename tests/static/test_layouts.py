"""The layouts that real builds have: pages without their extension, a base, packed parts, and no index."""

import gzip
import os
import re
from html import unescape
from urllib.parse import quote, urljoin

import pytest

from actors.static.layout import MAX_NAMES
from tests.static.wire import NAVIGATION
from tests.support.network import fetch
from tests.support.waiting import until

HOME = b"<h1>home</h1>"
SHELL = b"""\xef\xbb\xbf<!doctype html><title>Shop</title><script src="/a.js"></script>
<!-- a > b --><noscript>Turn scripts on.</noscript><div id="app"></div>"""


def outcomes(get, *targets):
    """For each navigation the body, where it is sent, or the status of its failure."""
    replies = (get(target, accept=NAVIGATION) for target in targets)
    return [
        reply.headers.get("location") or (reply.body.decode() if reply.status == 200 else reply.status)
        for reply in replies
    ]


def test_pages_are_found_as_github_pages_and_netlify_find_them(site):
    site.write_named(
        "file.html", "folder/index.html", "both.html", "both/index.html", "v1.2.html", "404.html"
    )
    site.write_named("blog.html", "blog/post.html", "报告.html", "LICENSE", "LICENSE.html")
    expected = {
        "/file": "file.html",
        "/file/?a=1": "/file?a=1",
        "/file.html": "file.html",
        "/folder": "/folder/",
        "/folder/index": "folder/index.html",
        "/both": "both.html",
        "/both/": "both/index.html",
        "/blog": "blog.html",
        "/blog/": "/blog",
        "/blog/post": "blog/post.html",
        "/v1.2": "v1.2.html",
        quote("/报告"): "报告.html",
        "/LICENSE": "LICENSE",
        "/file/more": 404,
    }
    assert dict(zip(expected, outcomes(site.get, *expected), strict=True)) == expected
    assert site.get("/file").headers["content-type"] == "text/html; charset=utf-8"


@pytest.mark.parametrize("other", ["about.html", "guide/index.html", "en/latest/guide/index.html"])
def test_a_broken_link_among_several_pages_gets_the_404_page(site, other):
    site.write_named("404.html", other)
    reply = site.get("/giude/", accept=NAVIGATION)
    assert (reply.status, reply.body) == (404, b"404.html")
    assert site.failures() == ("404 GET /giude/",)


@pytest.mark.parametrize(
    "files",
    [
        {"about.html": b""},
        {
            "404.html": b"lost",
            "200.html": b"",
            "50x.html": b"",
            "node_modules/a/b.html": b"",
            ".a/b.html": b"",
        },
        {"404.html": HOME, "offline.html": b""},
        {"404.html": b"lost", "silent-renew.html": b"", "index.html": SHELL},
    ],
    ids=["no 404 page", "no other page", "a copy as 404 page", "a shell"],
)
def test_an_app_keeps_its_fall_back_and_the_log_names_the_path(site, files):
    for name, content in files.items():
        site.write(name, content)
    for _ in range(2):
        reply = site.get("/cart/7?token=secret", accept=NAVIGATION)
        assert (reply.status, reply.body) == (200, files.get("index.html", HOME))
    assert site.failures() == ("200 GET /cart/7 (no such file; fell back to index.html) ×2",)


@pytest.mark.parametrize(
    ("index", "status"),
    [
        (b"<script>location.replace(navigator.language + '/')</script>", 404),
        (
            b"<script src=//stats.test/a.js></script><script>window.location = 'en/'</script><a href=en/>Go",
            404,
        ),
        (b'<script src="./redirect.js?v=1"></script>', 404),
        (b'<meta http-equiv="refresh" content="0; URL=en/">', 404),
        (b"<script>if (old) location.href = '/old'</script><div id=app></div>", 200),
        (b"<script>if (old) location.href = '/old'</script><app-root></app-root>", 200),
        (b'<meta http-equiv="refresh" content="1800; url=/logout">' + SHELL, 200),
        (b"<script src=redirect.js></script><script src=/bundle.js></script>", 200),
        (b"<script>if (location.pathname === '/') start()</script>", 200),
        (b'<noscript><meta http-equiv="refresh" content="0; url=plain/"></noscript>' + SHELL, 200),
    ],
    ids=range(10),
)
def test_an_index_that_only_redirects_is_no_app(site, index, status):
    site.write("index.html", index)
    site.write("redirect.js", b"location.href = 'en/'")
    site.write("bundle.js", b"render();" * 1000)
    assert site.get("/en/gone", accept=NAVIGATION).status == status
    site.write_named("404.html", "en/index.html")
    assert site.get("/en/gone", accept=NAVIGATION).status == status


def test_what_a_site_logs_is_no_fault_to_check(world, client):
    (world.project / "_redirects").write_text("/api/* https://example.com/:splat 200\nTypeError: x\n")
    client.serve("register", kind="static", name="app")
    assert client.serve("check", path="/TypeError:/a.js:1:2", browser=False)["value"]["check"]["ok"]
    until(lambda: "fell back" in client.text("logs", id="app"))
    assert client.serve("check", browser=False)["value"]["check"]["ok"]


@pytest.mark.parametrize("path", ["/shop/", "/shop", "/shop/index.html", "/shop/cart/?a=1#b"])
def test_a_build_for_a_base_is_served_below_the_services_path(site, path):
    site.write_named("assets/a.js", "cart/index.html", "about.html", "_headers")
    get = site.open_another(site.root, path=path)
    assert outcomes(get, "/shop/", "/shop/deep/link", "/") == [HOME.decode()] * 3
    assert outcomes(get, "/shop/assets/a.js", "/assets/a.js") == ["assets/a.js"] * 2
    assert outcomes(get, "/shop/cart", "/shop/cart/") == ["/shop/cart/", "cart/index.html"]
    assert outcomes(get, "/shop/about", "/shop/about/") == ["about.html", "/shop/about"]
    assert outcomes(get, "/shop/b.js", "/shopping/assets/a.js", "/shop/_headers") == [404] * 3
    assert outcomes(get, "/shop") == ["/shop/" if path == "/shop/" else HOME.decode()]


def test_a_base_may_be_several_folders_deep_and_in_any_script(site):
    site.write_named("a.js")
    get = site.open_another(site.root, path="/团队/my%20shop/")
    assert outcomes(get, quote("/团队/my shop/a.js"), quote("/团队/my shop/")) == ["a.js", HOME.decode()]


def test_a_real_folder_or_page_wins_over_a_base(site):
    site.write_named("a.js", "shop.html")
    get = site.open_another(site.root, path="/shop/")
    assert outcomes(get, "/shop/", "/shop/a.js") == ["/shop", 404]
    site.write_named("shop/index.html")
    assert outcomes(get, "/shop/", "/shop/a.js") == ["shop/index.html", 404]


def test_a_new_path_reaches_a_running_site(world, client):
    (world.project / "a.js").write_text("a")
    client.serve("register", kind="static")
    assert fetch(client.service("register", kind="static", path="/shop/")["url"] + "a.js") == (200, "a")


def test_a_builds_packed_parts_have_their_inner_type_and_archives_stay_as_they_are(site):
    expected = {
        "g.framework.js.gz": ("text/javascript; charset=utf-8", "gzip"),
        "g.wasm.br": ("application/wasm", "br"),
        "g.data.gz": ("application/octet-stream", "gzip"),
        "g.symbols.json.br": ("application/json; charset=utf-8", "br"),
        "source.tar.gz": ("application/gzip", None),
        "rows.json.gz": ("application/gzip", None),
        "sitemap.xml.gz": ("application/gzip", None),
    }
    packed = gzip.compress(b"x")
    for name in expected:
        site.write(f"Build/{name}", packed)
    for name, (media_type, coding) in expected.items():
        loaded = site.get(f"/Build/{name}", accept="*/*", accept_encoding="gzip, br")
        assert (loaded.headers["content-type"], loaded.headers.get("content-encoding")) == (
            media_type,
            coding,
        )
        download = site.get(f"/Build/{name}", accept=NAVIGATION, accept_encoding="gzip, br")
        assert "content-encoding" not in download.headers
        assert loaded.body == download.body == packed
        assert (loaded.headers["etag"] == download.headers["etag"]) == (coding is None)


def links(reply):
    assert (reply.status, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    return {
        unescape(name): href
        for href, name in re.findall(r'<a href="([^"]*)">([^<]*)</a>', reply.body.decode())
    }


def test_a_site_without_an_index_lists_its_folders_with_names_as_text(site):
    (site.root / "index.html").unlink()
    names = [
        '"><script>alert(1)<.txt',
        "50% #1?.txt",
        "javascript:a",
        "plot-2.png",
        "Plot-10.png",
        "报告.pdf",
    ]
    site.write_named(*names, "z<b>/a.txt", "report/index.html")
    listed = links(site.get("/"))
    assert list(listed) == ["report/", "z<b>/", *names]
    assert [site.get(urljoin("/", listed[name])).body.decode() for name in names] == names
    assert outcomes(site.get, "/z%3Cb%3E", "/report/", "/gone/") == ["/z%3Cb%3E/", "report/index.html", 404]
    inner = site.get("/z%3Cb%3E/")
    assert list(links(inner)) == ["../", "a.txt"]
    assert b"<b>" not in inner.body


def test_only_a_navigation_in_a_site_with_listings_gets_a_text_file_as_plain_text(site):
    files = {
        "a.csv": ("名,1".encode(), "text/plain; charset=utf-8"),
        "excel.csv": ("名,1".encode("gbk"), "text/plain"),
        "powershell.out": ("done".encode("utf-16"), "text/plain"),
        "Makefile": (b"", "text/plain; charset=utf-8"),
        "model.pt": (b"PK\3\4\0", "application/octet-stream"),
        "video.ts": (b"G@\0\x10", "video/mp2t"),
    }
    for name, (content, _) in files.items():
        site.write(name, content)
    assert site.get("/a.csv", accept=NAVIGATION).headers["content-type"] == "text/csv; charset=utf-8"
    (site.root / "index.html").unlink()
    for name, expected in files.items():
        reply = site.get(f"/{name}", accept=NAVIGATION)
        assert (reply.body, reply.headers["content-type"]) == expected
    shown, fetched = (site.get("/a.csv", accept=accept).headers for accept in (NAVIGATION, "*/*"))
    assert fetched["content-type"] == "text/csv; charset=utf-8"
    assert fetched["etag"] != shown["etag"] and fetched["vary"] == shown["vary"] == "Accept, Accept-Encoding"


def test_a_listed_folder_opens_although_a_page_has_its_name(site):
    (site.root / "index.html").unlink()
    site.write_named("en.html", "en/about.html")
    assert list(links(site.get(urljoin("/", links(site.get("/"))["en/"])))) == ["../", "about.html"]
    site.write_named("404.html")  # Now it is an export whose pages are all below a language.
    assert outcomes(site.get, "/en/", "/en") == ["/en", "en.html"]


def test_a_listing_shows_nothing_that_would_not_be_served(site, tmp_path):
    (site.root / "index.html").unlink()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").touch()
    site.write_named(".env", ".git/config", "_headers", "a.txt")
    site.write(os.fsdecode(b"\xb1\n.txt"), b"odd")
    os.mkfifo(site.root / "fifo")
    for name, to in {
        "out": "../outside",
        "git": ".git",
        "env": ".env",
        "gone": "x",
        "b.txt": "a.txt",
    }.items():
        (site.root / name).symlink_to(to)
    listed = links(site.get("/"))
    assert list(listed) == ["a.txt", "b.txt", "\ufffd\ufffd.txt"]
    assert site.get(listed["\ufffd\ufffd.txt"][1:]).body == b"odd"
    assert outcomes(site.get, "/out/", "/out", "/git/", "/.git/") == [404] * 4


def test_a_listing_is_bounded_and_an_emptied_root_has_none(site):
    (site.root / "index.html").unlink()
    assert site.get("/").status == 404
    for number in range(MAX_NAMES + 1):
        (site.root / str(number)).touch()
    reply = site.get("/")
    assert len(links(reply)) == MAX_NAMES
    assert b"Only 5,000 of its names" in reply.body


def test_an_entry_that_names_no_file_gets_a_note_with_the_pages_that_are_there(world, client):
    (world.project / "dist").mkdir()
    for name in ("dist/app.html", ".draft.html"):
        (world.project / name).touch()
    note = "its entry main.html is not a file of the site; its HTML files are index.html, dist/app.html"
    assert note in client.text("register", kind="static", entry="main.html")
    (world.project / "main.html").touch()
    assert "notes" not in client.services()[0]
