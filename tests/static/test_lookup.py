"""Which file a URL leads to."""

import gzip
import os
import shutil
import unicodedata
from urllib.parse import quote

import pytest

from actors.static import paths
from tests.static.wire import NAVIGATION

HOME = b"<h1>home</h1>"


def test_web_files_have_their_types_and_may_not_be_sniffed(site):
    types = {
        "a.js": "text/javascript; charset=utf-8",
        "a.mjs": "text/javascript; charset=utf-8",
        "A.CSS": "text/css; charset=utf-8",
        "a.js.map": "application/json; charset=utf-8",
        "a.webmanifest": "application/manifest+json; charset=utf-8",
        "a.wasm": "application/wasm",
        "a.svg": "image/svg+xml",
        "a.ico": "image/x-icon",
        "a.mp3": "audio/mpeg",
        "a.mp4": "video/mp4",
        "a.woff2": "font/woff2",
        "js": "application/octet-stream",
        "three.js/LICENSE": "application/octet-stream",
    }
    for name in types:
        site.write(name, b"x")
    for name, expected in types.items():
        headers = site.get(f"/{name}").headers
        assert (headers["content-type"], headers["x-content-type-options"]) == (expected, "nosniff")


@pytest.mark.parametrize(
    ("name", "content", "charset"),
    [
        ("a.html", b"<META CHARSET='GBK'/>", "gbk"),
        ("a.html", b'<meta content="text/html; charset=big5" http-equiv="Content-Type">', "big5"),
        ("a.html", b"<link href='%b'><meta charset=gbk>" % (b"a" * 2000), "gbk"),
        ("a.html", b'<?xml version="1.0" encoding="Shift_JIS"?><html>', "shift_jis"),
        ("a.html", b"<meta charset=utf-8><meta charset=gbk>", "utf-8"),
        ("a.html", b"<!-- <meta charset=gbk> --><script>'<meta charset=gbk>'</script>", "utf-8"),
        ("a.html", b'<meta name=description content="why charset=gbk fails">', "utf-8"),
        ("a.html", b"<meta charset=utf-16>", "utf-8"),
        ("a.html", b'<meta charset="gbk\r\nSet-Cookie: a=b">', "gbk"),
        ("a.css", b'@charset "windows-1252";', "windows-1252"),
        ("a.css", b"p { color: red }", "utf-8"),
    ],
    ids=range(11),
)
def test_a_files_own_character_set_wins(site, name, content, charset):
    site.write(name, content)
    site.write(f"{name}.gz", gzip.compress(content))
    for coding in (None, "gzip"):
        content_type = site.get(f"/{name}", accept_encoding=coding).headers["content-type"]
        assert content_type == f"text/{name[2:]}; charset={charset}"


def test_a_name_is_decoded_exactly_once(site):
    names = ["a&b.txt", "no #2.txt", "50%.txt", "a+b.txt", "a b.txt", "a%20b.txt", "报告.html", "a?b", "a\\b"]
    for name in names:
        site.write(name, name.encode())
    for name in names:
        assert site.get(f"/{quote(name)}?query=%").body == name.encode()
    assert site.get("/a+b.txt").body == b"a+b.txt"
    assert site.get("/报告.html").body == "报告.html".encode()


def test_names_are_found_as_other_systems_save_them(site):
    composed, decomposed = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    site.write(f"{composed}/{decomposed}.txt", b"mixed")
    site.write(os.fsdecode("报告.txt".encode("gbk")), b"gbk")
    for form in (composed, decomposed):
        assert site.get(quote(f"/{form}/{form}.txt")).body == b"mixed"
    assert site.get(quote("/报告.txt", encoding="gbk")).body == b"gbk"


def test_a_malformed_path_is_not_found_even_by_a_navigation(site):
    for target in ("/%", "/%0", "/%zz", "/%00", "/index.html%00", "/" + "a" * 5000):
        assert site.get(target, accept=NAVIGATION).status == 404


def test_only_a_navigation_to_a_route_gets_the_entry_page(site):
    site.write("assets/app.js", b"")
    for route in ("/releases/1.2.3", "/users/ada/", "/users/ada.lovelace?tab=a.js"):
        reply = site.get(route, accept=NAVIGATION)
        assert (reply.status, reply.body, reply.headers["vary"]) == (200, HOME, "Accept, Accept-Encoding")
    for accept in ("*/*", "application/json", "text/html;q=0", None):
        assert site.get("/users/ada", accept=accept).status == 404
    for target in ("/gone.js", "/gone.html", "/assets", "/assets/"):
        assert site.get(target, accept=NAVIGATION).status == 404


def test_a_folder_redirects_for_now_and_never_to_another_host(site):
    site.write("docs/index.html", b"docs")
    site.write("\\a b/index.html", b"odd")
    for target, location in {
        "/docs?x=1": "/docs/?x=1",
        "//docs": "/docs/",
        "/%2Fdocs": "/docs/",
        "/\\a%20b": "/%5Ca%20b/",
    }.items():
        reply = site.get(target)
        assert (reply.status, reply.headers["location"]) == (307, location)
    assert site.get("/docs/").body == site.get("/docs/index.html").body == b"docs"
    assert site.get("/docs/index.html/").status == 404


def test_the_entry_comes_before_index_html(site):
    site.write("app.html", b"app")
    site.write("docs/index.html", b"docs")
    get = site.open_another(site.root, entry="app.html")
    assert [get(target, accept=NAVIGATION).body for target in ("/", "/a/b", "/docs/")] == [
        b"app",
        b"app",
        b"docs",
    ]
    site.write("docs/app.html", b"docs app")
    assert get("/docs/", accept=NAVIGATION).body == b"docs app"


def test_an_entry_cannot_lead_out_of_the_root(site):
    site.write("inner/other.txt", b"")
    assert site.open_another(site.root / "inner", entry="../index.html")("/").status == 404


def test_a_sites_own_404_page_is_sent_whole_with_status_404(site):
    assert site.get("/gone.js").body == b"not found"
    site.write("404.html", b"lost?")
    reply = site.get("/gone.js", range="bytes=0-1", if_none_match="*")
    assert (reply.status, reply.body, reply.headers["content-type"]) == (
        404,
        b"lost?",
        "text/html; charset=utf-8",
    )


def test_a_precompressed_sibling_is_sent_to_a_client_that_takes_it(site):
    site.write("app.js", b"source")
    site.write("app.js.gz", packed := gzip.compress(b"source"))
    site.write("app.js.br", b"brotli")
    etags = set()
    for accepted, coding, body in (
        ("gzip, deflate, br, zstd", "br", b"brotli"),
        ("GZIP", "gzip", packed),
        ("br;q=0, *", "gzip", packed),
        ("br; q=0.0, gzip;q=0", None, b"source"),
        (None, None, b"source"),
    ):
        reply = site.get("/app.js", accept_encoding=accepted)
        assert (reply.headers.get("content-encoding"), reply.body) == (coding, body)
        assert reply.headers["content-type"].startswith("text/javascript")
        assert reply.headers["vary"] == "Accept-Encoding"
        etags.add(reply.headers["etag"])
    assert len(etags) == 3


def test_a_sibling_is_dropped_as_soon_as_its_source_is_newer(site):
    source = site.write("app.js", b"old")
    sibling = site.write("app.js.br", b"brotli")
    for file in (source, sibling):
        os.utime(file, (1000, 1000))
    assert site.get("/app.js", accept_encoding="br").body == b"brotli"
    source.write_bytes(b"new")
    assert site.get("/app.js", accept_encoding="br").body == b"new"


def test_a_sibling_is_dropped_when_its_source_is_restored_with_an_old_date(site):
    os.utime(backup := site.write("backup.js", b"restored"), (1000, 1000))
    source = site.write("app.js", b"built")
    site.write("app.js.gz", b"packed")
    assert site.get("/app.js", accept_encoding="gzip").body == b"packed"
    shutil.copy2(backup, source)
    assert site.get("/app.js", accept_encoding="gzip").body == b"restored"


def test_secrets_and_whatever_is_outside_the_root_are_not_found(site, tmp_path):
    (secret := tmp_path / "project-secret").write_text("secret")
    site.write(".env", b"secret")
    site.write(".git/config", b"secret")
    site.write(".well-known/.env", b"secret")
    os.mkfifo(site.root / "fifo")
    links = {"out": secret, "up": "..", "env": ".env", "git": ".git", "device": os.devnull}
    for name, destination in links.items():
        (site.root / name).symlink_to(destination)
    for target in (
        *("/.env", "/%2eenv", "/.git/config", "/.well-known/.env", "/env", "/git/config", "/fifo", "/device"),
        *("/out", "/up/project-secret", "/../project-secret", "/%2e%2e%2fproject-secret"),
    ):
        assert (target, site.get(target, accept=NAVIGATION).status) == (target, 404)


def test_a_sibling_that_links_out_of_the_root_is_passed_over(site, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (site.root / "index.html.br").symlink_to(tmp_path / "secret")
    assert site.get("/", accept_encoding="br").body == HOME


def test_well_known_files_and_links_within_the_root_are_served(site):
    site.write(".well-known/security.txt", b"contact")
    site.write("node_modules/.pnpm/lit@3/node_modules/lit/index.js", b"lit")
    (site.root / "node_modules/lit").symlink_to(".pnpm/lit@3/node_modules/lit")
    (site.root / "absolute.html").symlink_to(site.root / "index.html")
    assert site.get("/.well-known/security.txt").body == b"contact"
    assert site.get("/node_modules/lit/index.js").body == b"lit"
    assert site.get("/absolute.html").body == HOME


def test_a_root_may_be_under_a_dot_folder_and_behind_a_link_that_moves(site):
    site.write(".output/1/index.html", b"one")
    site.write(".output/2/index.html", b"two")
    (current := site.root / "current").symlink_to(".output/1")
    get = site.open_another(current)
    assert get("/").body == b"one"
    current.unlink()
    current.symlink_to(".output/2")
    assert get("/").body == b"two"


@pytest.mark.parametrize(
    "path",
    ["..\\x", "a\\.env", "C:/x", "a.js::$DATA", "a.js.", "a.js ", "a./b", "NUL", "a/con.txt", "COM¹", "a<"],
)
def test_names_that_windows_would_read_as_something_else_are_barred_there(path):
    assert not paths.is_public(path, windows=True)


def test_ordinary_names_are_public_on_windows():
    assert all(
        paths.is_public(path, windows=True) for path in ("", "console.js", "a b/null.txt", "icon/com.css")
    )
