"""Real sites in Chromium, through `serve`."""

import gzip
import subprocess

import pytest

from actors.static import responder
from actors.static.request import parse
from tests.static.direct import settle
from tests.support.builds import vite_build
from tests.support.crawl import crawl
from tests.support.processes import require

SEEK = """async ([video, second]) => {
  const next = (event) => new Promise((resolve) => video.addEventListener(event, resolve, { once: true }));
  if (video.readyState === 0) await next("loadedmetadata");
  video.currentTime = second;
  await next("seeked");
  return video.currentTime;
}"""
ISOLATION = b"/*\n  Cross-Origin-Opener-Policy: same-origin\n  Cross-Origin-Embedder-Policy: require-corp"
GAME = b"""async function play() {
  await WebAssembly.instantiateStreaming(fetch("g.wasm.gz"));
  const memory = new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });
  const worker = new Worker("worker.js");
  worker.postMessage(memory);
  await new Promise((resolve) => worker.addEventListener("message", resolve));
  return new Int32Array(memory.buffer)[0];
}"""


def test_a_built_vite_app_loads_on_a_deep_link_and_revalidates_on_reload(client, page, vite_dist):
    port = client.service("register", kind="static", dir=str(vite_dist))["port"]
    page.goto(f"http://localhost:{port}/releases/1.2.3")
    assert page.text_content("#route") == "route /releases/1.2.3"
    assert page.eval_on_selector("#route", "it => getComputedStyle(it).color") == "rgb(0, 128, 0)"
    page.reload()
    # Resource Timing gives 300 for a response that was revalidated, and more for one with a body.
    assert page.evaluate("performance.getEntriesByType('resource').map(it => it.transferSize)") == [300, 300]
    assert page.errors == []


def test_chromiums_reload_is_answered_from_the_cache(site, page, monkeypatch):
    for number in range(30):
        site.write(f"js/{number}.js", b'import "./%d.js";' % min(number + 1, 29))
    site.write("index.html", b'<link rel="icon" href="data:,"><script type="module" src="js/0.js"></script>')
    settle()
    page.goto(f"http://localhost:{site.port}/")
    parsed = []
    monkeypatch.setattr(responder, "parse", lambda head: parsed.append(head) or parse(head))
    page.reload()
    assert page.evaluate("performance.getEntriesByType('resource').map(it => it.transferSize)") == [300] * 30
    # The page and one module may be the first of their shapes.
    assert len(parsed) <= 2


@pytest.mark.exhaustive
def test_every_link_of_a_vite_build_with_a_base_is_right(world, client, page):
    folder, path, headings = vite_build(world.project / "shop")
    url = client.service("register", kind="static", dir=str(folder), path=path)["url"]
    assert crawl(page, url, headings) == 5


def test_a_packed_and_threaded_game_runs_and_a_permanent_redirect_is_not_remembered(world, client, page):
    files = {
        "index.html": b'<link rel="icon" href="data:,"><script src="g.framework.js.gz"></script>',
        "g.framework.js.gz": gzip.compress(GAME),
        "g.wasm.gz": gzip.compress(b"\0asm\1\0\0\0"),
        "worker.js": b"onmessage = (it) => postMessage(Atomics.add(new Int32Array(it.data.buffer), 0, 7))",
        "_headers": ISOLATION,
        "_redirects": b"/play / 301",
    }
    for name, content in files.items():
        (world.project / name).write_bytes(content)
    url = client.service("register", kind="static")["url"]
    assert page.goto(url + "play").url == url
    assert page.evaluate("crossOriginIsolated")
    assert page.evaluate("play()") == 7
    assert page.errors == []
    for name in ("_headers", "_redirects"):
        (world.project / name).unlink()
    page.reload()
    assert not page.evaluate("crossOriginIsolated")
    assert page.goto(url + "play").url == url + "play"


def test_a_link_saves_a_packed_part_as_it_is_and_a_script_gets_it_unpacked(site, page):
    site.write("rows.data.gz", packed := gzip.compress(b"rows"))
    site.write("index.html", b'<a href="rows.data.gz">open</a> <a href="rows.data.gz" download>save</a>')
    settle()
    page.goto(f"http://localhost:{site.port}/")
    for link in ("save", "open"):
        assert page.evaluate("fetch('rows.data.gz').then(it => it.text())") == "rows"
        with page.expect_download() as download:
            page.click(f"text={link}")
        assert download.value.path().read_bytes() == packed


def test_a_video_seeks(world, client, page):
    source = ["-f", "lavfi", "-i", "testsrc=duration=60:size=160x120:rate=2"]
    encoding = ["-c:v", "libvpx", "-deadline", "realtime", "-b:v", "2M", "-g", "4"]
    subprocess.run(
        [require("ffmpeg"), "-v", "error", *source, *encoding, world.project / "a.webm"], check=True
    )
    (world.project / "index.html").write_text('<link rel="icon" href="data:,"><video src="a.webm"></video>')
    url = client.service("register", kind="static")["url"]
    statuses = set()
    page.on("response", lambda response: response.url.endswith("webm") and statuses.add(response.status))
    page.goto(url)
    video = page.query_selector("video")
    assert [page.evaluate(SEEK, [video, second]) for second in (50, 10)] == [50, 10]
    assert statuses == {206}
    assert page.errors == []
