"""Our own parsers as fuzz targets: each takes any bytes, and asserts what must hold for all of them."""

import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import h11
import msgspec

from actors.model.spec import Patch
from actors.net.http import HeadReader, Rejection
from actors.project import shell
from actors.project.addresses import Source, dotenv_mentions, with_ports
from actors.project.finding import find_services
from actors.proxy import parsing
from actors.proxy.injection import TAG, Injection
from actors.registry.document import Document
from actors.registry.rows import new_row
from actors.runtime.errors import Refusal
from actors.service.logs.cleaning import MAX_LINE, LineCleaner
from actors.static import paths, request
from actors.static.request import Validators, accepts, failed_precondition, wanted_range
from actors.static.rule_files import (
    headers_for,
    matching_redirects,
    parse_headers,
    parse_redirects,
    with_custom_headers,
    with_query,
)
from gateway import jsonrpc
from gateway.text.problems import text_of
from tests.support.processes import FIXTURES

NEW_ROW = msgspec.structs.replace(
    msgspec.structs.replace(new_row(Patch(dir="/srv/new", cmd="new")), port=0), subdomain="unheard-of"
)


def pieces(data):
    """The input as a stream might deliver it, cut at a length that the input itself picks."""
    size = 1 + data[-1] % 16 if data else 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def stdio(data):
    splitter = jsonrpc.LineSplitter()
    lines = [line for piece in pieces(data) for line in splitter.feed(piece)]
    assert lines == list(jsonrpc.LineSplitter().feed(data))
    for line in [*lines, *splitter.feed(b"\n")]:
        try:
            message = jsonrpc.parse(line)
            reply = jsonrpc.result_line(None if message.id is msgspec.UNSET else message.id, None)
        except jsonrpc.RpcError as error:
            reply = jsonrpc.error_line(error.request_id, error.code, str(error))
        assert reply.count(b"\n") == 1
        assert "id" in json.loads(reply)


def registry(data):
    with suppress(Refusal):
        opened = Document(data)
        msgspec.json.encode(opened.snapshot)
        saved = opened.with_row(NEW_ROW)
        try:
            grown = Document(saved)
        except Refusal as refusal:
            # How deep Python may nest depends on how deep its caller is.
            assert "nested too deeply" in text_of(refusal.problem)
            return
        assert grown.snapshot.rows == opened.snapshot.rows | {NEW_ROW.id: NEW_ROW}
        assert json.loads(grown.without_row(NEW_ROW.id)) == json.loads(data)


def requests(data):
    heads = HeadReader()
    with suppress(Rejection):
        for piece in pieces(data):
            heads.unread += piece
            while head := heads.take():
                _check_target(request.parse(head).target)
    _check_target(data)


def _check_target(target):
    path = paths.decode(target)
    if path is not None and paths.is_public(path):
        for spelling in paths.spellings(path):
            assert (os.path.normpath(os.path.join("/root", spelling)) + "/").startswith("/root/")
        assert not path or re.fullmatch(rb"/[!-.0-\[\]-~][!-~]*", paths.location(path, target))


def ranges(data):
    names = (
        b"range",
        b"if-range",
        b"if-match",
        b"if-none-match",
        b"if-modified-since",
        b"if-unmodified-since",
    )
    headers = {name: value for name, value in zip(names, data.split(b"\n"), strict=False) if value}
    current = Validators(b'"tag"', 784111777)
    assert failed_precondition(headers, current) in (None, 304, 412)
    assert accepts(data, b"br", b"*") in (True, False)
    for size in (0, 1, 1000):
        if wanted := wanted_range(headers, current, size):
            assert 0 <= wanted.start < wanted.stop <= size


def site_rules(data):
    """The first line is a request's target, and the rest is both `_headers` and `_redirects`."""
    target, _, content = data.partition(b"\n")
    path = paths.decode(target) or ""
    custom = headers_for(parse_headers(content)[0], path)
    head = with_custom_headers(b"Content-Length: 1\r\n", custom, has_file=True)
    assert re.fullmatch(rb"Content-Length: 1\r\n(?:[!-9;-~]+: [^\0\r\n]*\r\n)*", head)
    assert not re.search(rb"(?i)\n(?:content-length|transfer-encoding|connection):", head)
    for rule, destination in matching_redirects(parse_redirects(content)[0], path, exists=False):
        location = with_query(destination, target)
        assert re.fullmatch(rb"[!-\[\]-~]+", location)
        assert not location.startswith(b"//") or rule.destination.startswith("//")


def logs(data):
    whole, split = LineCleaner(), LineCleaner()
    lines = whole.feed(data) + whole.unfinished
    for line in lines:
        assert 0 < len(line) <= MAX_LINE + 1
        assert not re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", line)
    if len(data) < MAX_LINE:
        assert [line for piece in pieces(data) for line in split.feed(piece)] + split.unfinished == lines


def read_body(body, data):
    """Its content, and what follows it if it has ended."""
    content = b""
    for number, piece in enumerate(cut := pieces(data) or [b""]):
        more, rest = body.take(piece)
        content += more
        if rest is not None:
            return content, rest + b"".join(cut[number + 1 :])
    return content, None


def read_by_h11(reader, data):
    """The head and the content of one whole message, or None where h11 is stricter than a server need be."""
    reader.receive_data(data)
    try:
        head, content = reader.next_event(), b""
    except h11.RemoteProtocolError as error:
        assert "illegal" in str(error), error
        return None
    while not isinstance(event := reader.next_event(), h11.EndOfMessage):
        content += event.data
    assert reader.trailing_data[0] == b""
    return head, content


def proxy_requests(data):
    heads = HeadReader()
    heads.unread = data
    with suppress(Rejection, parsing.Malformed):
        if head := heads.take():
            asked = parsing.parse_request(head, b"::1")
            body = parsing.Chunked() if asked.length is None else parsing.FixedLength(asked.length)
            content, rest = read_body(body, heads.unread)
            sent = asked.head + (parsing.chunk(content, last=True) if asked.length is None else content)
            if rest is not None and (read := read_by_h11(h11.Connection(h11.SERVER, 1 << 17), sent)):
                assert (read[0].method, read[0].target, read[1]) == (asked.method, asked.target, content)
                assert [value for name, value in read[0].headers if name == b"host"] == [asked.host]
                assert asked.host.decode().lower().startswith(f"{asked.subdomain}.localhost")


def proxy_responses(data):
    with suppress(parsing.Malformed):
        if (end := parsing.end_of_response_head(data, 0)) and (
            answer := parsing.parse_response(data[:end], b"GET")
        ).status >= 200:
            content, _ = read_body(answer.body, data[end:])
            injection = Injection(
                parsing.parse_request(b"GET / HTTP/1.1\r\nHost: a.localhost\r\n\r\n", b"::1")
            )
            if injection.adapt(answer):
                page = b"".join(injection.feed(piece, last=False) for piece in pieces(content))
                assert (page + injection.feed(b"", last=True)).replace(TAG, b"") == content.replace(TAG, b"")
            reader = h11.Connection(h11.CLIENT, 1 << 17)
            reader.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
            sent = b"%b\r\nContent-Length: %d\r\n\r\n%b" % (answer.head, len(content), content)
            if read := read_by_h11(reader, sent):
                assert (read[0].status_code, read[1]) == (answer.status, content)


def shell_lines(data):
    line = data.decode(errors="replace")
    steps = [[word.text for word in step] for step in shell.steps(line)]
    for step in steps:
        shell.program_of(step)
        assert [word.text for word in shell.steps(shell.join(step))[0]] == step
    assert all(job in line for job in shell.background_jobs(line))
    assert all(line[word.start : word.end] for _, step in shell.steps_with_directories(line) for word in step)
    assert shell.replace_programs(line, lambda directory, name: None) == line
    assert shell.without_steps(line, lambda step: True) == ""


PROJECT_FILES = {
    "package.json": b'{"workspaces":["a"],"scripts":{"dev":"turbo dev","b":"conc vite \'make dev\'"}}',
    "a/package.json": b'{"name":"a","scripts":{"predev":"kill-port 1","dev":"cd . && PORT=1 next -p 2"}}',
    "turbo.json": b'{"tasks":{"a#dev":{"with":["//#b"],"dependsOn":["^build","a#c"]}}}',
    "pnpm-workspace.yaml": b"packages:\n  - '**'\n  - '!b'\n",
    "README.md": b"cd a\nnpm run b\nmake run",
    "Makefile": b"A ?= 1\nB := $(A)\ndev: a\n\t@$(MAKE) -j2 a b & vite --port $(B)\na b: ; ./a.sh \\\n c\n",
    "justfile": b'a := "b"\n@dev p="1" *r: c\n  vite {{a}} --port {{ p }}\nc:\n  #!/bin/sh\n  docker run a\n',
    "Taskfile.yml": b"tasks:\n  dev: {dir: a, deps: [b], cmds: [{task: b}, 'vite {{.A}}']}\n  b: echo\n",
    "composer.json": b'{"scripts":{"dev":["A\\\\B::c","@b","@php -S a:1 & vite"],"b":"@putenv A=b"}}',
    "deno.json": b'{"tasks":{"dev":{"command":"vite","dependencies":["b"]},"b":"deno task dev"}}',
    "Procfile": b"release: a\nweb: a; gunicorn a:b\nworker: cd a && b\n",
    "Procfile.dev": b"web: env A=b bin/rails server -p 3000\ncss: npm run b\n",
    ".claude/launch.json": b'{"configurations":[{"name":"a","program":"a.js","url":"http://localhost:1/a"}]}',
    "nursery.toml": b'[services.a]\ncmd = "a $PORT"\nenv = {A = 1}\n[services.b]\ncmd = "b"\nafter = ["a"]\n',
}


def project_files(data):
    """The first byte picks a file, and the rest is its content, in a workspace of two packages."""
    files = {name: PROJECT_FILES[name] for name in ("package.json", "a/package.json")}
    files[list(PROJECT_FILES)[data[0] % len(PROJECT_FILES) if data else 0]] = data[1:]
    with tempfile.TemporaryDirectory() as directory:
        for name, content in files.items():
            Path(directory, name).parent.mkdir(exist_ok=True)
            Path(directory, name).write_bytes(content)
        try:
            found = find_services(Path(directory))
        except Refusal as refusal:
            assert text_of(refusal.problem)
            return
    assert all(map(text_of, found.notes))
    names = {service.name for service in found.services}
    assert len(names) == len(found.services) > 0
    for service in found.services:
        assert names.issuperset(service.after)
        assert "\0" not in service.cmd
    msgspec.json.encode(found)


def addresses(data):
    text = data.decode(errors="replace")
    found = [one for mentions in dotenv_mentions(text).values() for one in mentions]
    for name in ("a.ts", "a.cs", "a.php", "a.vue", "a.py", "a.yaml"):
        source = Source(name, text)
        assert len(source.code) == len(text)
        for mention in source.mentions():
            assert str(mention.port) in text.split("\n")[mention.line - 1]
            found.append(mention)
    for mention in found:
        assert not mention.variable or (re.fullmatch(r"\w+", mention.variable) and "\0" not in mention.value)
        assert with_ports(mention.value, {}) == mention.value


# Valid inputs for the fuzzer to start from.
SEEDS = {
    shell_lines: [
        b"""(cd 'a b' && A="$(c)" npx vite@8 --port=1 2>&1) & dotenv -e .env -- python -m a; b | c # d""",
        b"node -r dotenv/config node_modules/.bin/run-p a\\ b || `c` \\\n d &> e & wait",
    ],
    project_files: [bytes([number]) + content for number, content in enumerate(PROJECT_FILES.values())],
    addresses: [
        b'/* a */ fetch(process.env.A ?? "ws://[::1]:8000") // b\nconst port = 3001; `localhost:${port}`',
        b'A=1\nB_PORT=8000\nC="http://localhost:80/${A}" # d\nurl: ${E:http://127.0.0.1:90}\nlisten(":80")',
        b'class A(BaseSettings):\n  """a"""\n  b: str = "localhost:80"\nos.getenv("C", "0.0.0.0:80")',
    ],
    proxy_requests: [
        b"POST /a HTTP/1.1\r\nHost: a.localhost:1\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"1;a=b\r\nx\r\n0\r\nT: 1\r\n\r\n",
        b"GET http://a.localhost HTTP/1.0\r\nConnection: Upgrade, A\r\nUpgrade: websocket\r\n"
        b"Content-Length: 1\r\n\r\nx",
    ],
    proxy_responses: [
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
        b'HTTP/1.0 404 X\nContent-Type: text/html\nETag: W/"1"\nContent-Security-Policy: default-src *\n\n'
        b"<!doctype html><!-- a --><html a='>'>"
        b"<meta charset=x http-equiv=content-security-policy content=a><title>a</title><p>",
    ],
    stdio: [
        b'{"jsonrpc":"2.0","id":2,"method":"call","params":{"tool":"serve","arguments":{"action":"list"}}}\n',
        b'{"id":"\\u00e9","error":{"message":"no","data":{"code":"X"}}}\r\n{"id":1.5e3,"result":null}\n',
    ],
    registry: [
        (FIXTURES / "services.json").read_bytes(),
        b'{"services":[{"id":"a","dir":"~/a","name":"\\ud83d","env":{"A":"b"},"after":["b"],"keepAlive":true,'
        b'"sandbox":{"mode":"workspace-write","workspaceRoot":"/a"}},{"id":"a","dir":"/","port":1.0},null]}',
    ],
    requests: [
        b"GET /a/%2e%2e/.well-known/%E6%8A%A5?x=1 HTTP/1.1\r\nHost: [::1]:80\r\nConnection: close\r\n\r\n",
        b"HEAD http://localhost//a HTTP/1.0\r\nContent-Length: 0\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n",
        b"/e%CC%81/..%2f%5c",
    ],
    ranges: [
        b'bytes=0-1\n"tag"\n*\nW/"tag", "b"\nSun, 06 Nov 1994 08:49:37 GMT\nSun Nov  6 08:49:37 1994',
        b"bytes=-100\nSunday, 06-Nov-94 08:49:37 GMT\n\n\n\nSun, 06 Nov 1994 08:49:37 +0100",
    ],
    site_rules: [
        b"/a/b.js\n# c\n/*\n  A: b\n  Set-Cookie: c\n/:x/*.js\n  ! A\n  Content-Length: 2\nhttps://a/*\n",
        b"/a//b%5C?q\n/a* /:splat#c 301!\n/:x/:y https://a.example/:y?b=:x # c\n/* /index.html 200\n",
    ],
    logs: ["\x1b[32m报告\x1b[0m\r\n1%\r2%\x1b[1G3%\n\x1b]8;;http://a\x1b\\a\x1b]8;;\x07\x00> ".encode()],
}
