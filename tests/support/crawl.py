"""Follows every link of a site in a browser, as a visitor would."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

LINKS = """() => [...document.links].filter((it) => it.origin === location.origin && !it.hash)
  .filter((it) => !it.getAttribute("href").startsWith("#")).map((it) => it.href)"""
CLICK = "(href) => [...document.links].find((it) => it.href === href).click()"


def crawl(page, start, headings):
    """Asserts that each link leads to the page with its path's heading, also on a reload, and nothing fails.

    Every path in `headings` must be reached. Returns how many links were followed.
    """
    failed, seen, waiting, followed = [], {start}, [start], 0
    page.on("response", lambda it: it.status >= 400 and failed.append(f"{it.status} {it.url}"))

    def arrived(url):
        expect(page.locator("h1").first).to_have_text(headings[urlsplit(url).path])

    while waiting:
        source = waiting.pop()
        page.goto(source)
        arrived(source)
        for link in sorted(set(page.evaluate(LINKS)) - {source}):
            page.goto(source)
            arrived(source)
            page.evaluate(CLICK, link)
            arrived(link)
            page.reload()
            arrived(link)
            followed += 1
            if link not in seen:
                seen.add(link)
                waiting.append(link)
    assert not failed and not page.errors, (failed, page.errors)
    assert {urlsplit(it).path for it in seen} == set(headings)
    return followed
