"""What a person sees of a site in Chromium: live reload, character sets, broken links and listings."""

import shutil

import pytest

from tests.support.browser import expect

EXCEL = """<html xmlns:o="urn:schemas-microsoft-com:office:office"><head>
<meta http-equiv=Content-Type content="text/html; charset={}"><meta name=ProgId content=Excel.Sheet>
</head><body><h1>{}</h1>"""


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 390, "height": 700}) as context:
        yield context.new_page()


def test_live_reload_outlives_an_empty_page_a_broken_one_and_a_404(world, client, page):
    (dist := world.project / "dist").mkdir()
    (file := dist / "page.html").write_text("<h1>first</h1>")
    page.goto(client.service("register", kind="static", dir=str(dist))["namedUrl"] + "page.html")
    broken_pages = ("", "<!doctype html><title>a</titel>" + "<p>text" * 9000, "<link rel=stylesheet href=//>")
    for number, broken in enumerate(broken_pages):
        with page.expect_event("load"):
            file.write_text(broken)
        file.write_text(f"<h1>mended {number}</h1>")
        expect(page.locator("h1")).to_have_text(f"mended {number}")

    shutil.rmtree(dist)
    assert page.reload().status == 404
    dist.mkdir()
    file.write_text("<h1>built</h1>")
    expect(page.locator("h1")).to_have_text("built")


def test_a_tab_keeps_its_page_for_a_while_when_the_file_is_gone(world, client, page):
    (file := world.project / "page.html").write_text("<h1>first</h1>")
    page.add_init_script("window.setTimeout = (action) => { window.timeUp = action }")
    page.goto(client.service("register", kind="static")["namedUrl"] + "page.html")
    file.unlink()
    page.wait_for_function("Boolean(window.timeUp)")
    expect(page.locator("h1")).to_have_text("first")
    page.evaluate("timeUp()")
    expect(page).to_have_title("Not found")


def test_a_page_is_read_in_the_character_set_that_it_declares(site, page):
    pages = {
        "gbk.html": (EXCEL.format("gb2312", "销售报表").encode("gbk"), "销售报表"),
        "western.html": (EXCEL.format("windows-1252", "5 € café").encode("cp1252"), "5 € café"),
        "none.html": ("<h1>商店 café</h1>".encode(), "商店 café"),
        "404.html": ("<meta charset=gbk><h1>没有</h1>".encode("gbk"), "没有"),
    }
    for name, (content, heading) in pages.items():
        site.write(name, content)
        page.goto(f"http://localhost:{site.port}/{name.replace('404', 'gone')}")
        assert page.text_content("h1") == heading


def test_a_broken_link_ends_at_404_although_the_index_redirects(site, page):
    site.write("index.html", b"<script>location.replace('en/')</script>")
    site.write("en/index.html", b"<h1>English</h1>")
    assert page.goto(f"http://localhost:{site.port}/en/gone").status == 404


def test_a_listing_fits_a_phone_and_its_text_files_open_in_the_tab(site, page):
    (site.root / "index.html").unlink()
    names = ("README", "quarterly-revenue-by-region.csv", "config.yaml", "train.py", "types.ts", "notes.md")
    for name in names:
        site.write(name, f"<b>{name}</b> 报告".encode())
    page.goto(f"http://localhost:{site.port}/")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("[...document.links].every(link => link.getClientRects().length === 1)")
    for name in names:
        page.get_by_role("link", name=name).click()
        expect(page.locator("pre")).to_have_text(f"<b>{name}</b> 报告")
        page.go_back()
