"""The files of the site, the requests for them, and running wrk."""

import os
import random
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

KIB, MIB = 1 << 10, 1 << 20
# Python's manual as Sphinx built it, from Debian's python3-doc.
REAL_SITE = Path("/usr/share/doc/python3/html")
MODULES = 1000
# A build has apps of 25 folders with 20 modules each. A server gets through fewer in one turn, or else it has
# dropped the first from its cache long before: they are eight times more than dsh-nursery's cache holds.
APPS, FOLDERS_EACH, MODULES_EACH = 80, 25, 20
# Seconds from the end of a build to the first request.
AFTER_A_BUILD = 0.05
# At most this many responses of a load are compared with their files.
CHECKED = 1100
# Chromium's request for a module. The `Referer` is the importing module.
CHROMIUM = """\
GET {target}?v=# HTTP/1.1
Host: {host}
Connection: keep-alive
Origin: http://{host}
sec-ch-ua-platform: "Linux"
User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) \
Chrome/140.0.0.0 Safari/537.36
sec-ch-ua: "Chromium";v="140", "Not=A?Brand";v="24"
sec-ch-ua-mobile: ?0
Accept: */*
Sec-Fetch-Site: same-origin
Sec-Fetch-Mode: cors
Sec-Fetch-Dest: script
Referer: http://{host}{importer}
Accept-Encoding: gzip, deflate, br, zstd
Accept-Language: en-US,en;q=0.9
{conditions}
"""
_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


@dataclass(frozen=True)
class Load:
    name: str
    targets: tuple[str, ...]
    connections: int = 64
    # With a browser's headers, and a query that makes each request unlike any other.
    browser: bool = False
    revalidates: bool = False
    keep_alive: bool = True
    # The site, if its files are to be new in each turn.
    rebuilds: Path | None = None


@dataclass(frozen=True)
class Round:
    rate: float
    requests: int
    p50: float
    p99: float
    socket_errors: bool


def lay_out(root):
    """Fill the site, and return the loads."""
    for name, size in (("1k.bin", KIB), ("100k.bin", 100 * KIB), ("10m.bin", 10 * MIB)):
        (root / name).write_bytes(os.urandom(size))
    shutil.copytree(REAL_SITE, root / "manual", ignore=shutil.ignore_patterns(".*"))
    files = sorted(path.relative_to(root) for path in (root / "manual").rglob("*") if path.is_file())
    assert len(files) >= 1000
    modules = scripts(root, "assets", MODULES)
    return [
        Load("New files", build(root), browser=True, rebuilds=root),
        Load("Cached files", modules, browser=True),
        Load("Cached, 304", modules, browser=True, revalidates=True),
        Load("1 KiB", ("/1k.bin",)),
        Load("100 KiB", ("/100k.bin",)),
        Load("10 MiB", ("/10m.bin",), connections=8),
        Load("New connection", ("/1k.bin",), keep_alive=False),
        Load("Real site", tuple(quote(f"/{file}") for file in files)),
    ]


def build(root):
    """The modules of one app after another. Imports lead from folder to folder in no order."""
    targets, order = [], random.Random(0)
    for app in range(APPS):
        folders = (f"dist/app-{app}/feature-{number // 5}/part-{number}" for number in range(FOLDERS_EACH))
        modules = [target for folder in folders for target in scripts(root, folder, MODULES_EACH)]
        targets += order.sample(modules, len(modules))
    return tuple(targets)


def rebuild(load):
    """Give each file and folder a new time, so that nothing that a server knows of them still holds."""
    for folder, _, names in os.walk(load.rebuilds / "dist"):
        for name in ("", *names):
            os.utime(f"{folder}/{name}")
    time.sleep(AFTER_A_BUILD)


def scripts(root, folder, count):
    (root / folder).mkdir(parents=True)
    targets = tuple(f"/{folder}/module-{number}.js" for number in range(count))
    for target in targets:
        (root / target[1:]).write_text(os.urandom(KIB).hex())
    return targets


@cache
def _conditions(server, target):
    response, _ = server.get(target)
    names = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}
    return {name: value for name, source in names.items() if (value := response.getheader(source))}


def headers_for(load, server, target):
    if load.revalidates:
        return _conditions(server, target)
    return {} if load.keep_alive else {"Connection": "close"}


def requests_of(load, server):
    """The requests in the format that requests.lua reads."""
    template = CHROMIUM if load.browser else "GET {target} HTTP/1.1\nHost: {host}\n{conditions}\n"
    for number, target in enumerate(load.targets):
        lines = "".join(f"{name}: {value}\n" for name, value in headers_for(load, server, target).items())
        host, importer = server.host, load.targets[number // 4]
        yield template.format(target=target, host=host, importer=importer, conditions=lines).replace(
            "\n", "\r\n"
        )


def read_files(load, root):
    """Fill the page cache. A virtual machine may drop files from memory within a minute."""
    for target in load.targets:
        (root / unquote(target[1:])).read_bytes()


def check_bytes(load, server, root):
    for target in load.targets[:CHECKED]:
        response, body = server.get(target, headers_for(load, server, target))
        expected = (304, b"") if load.revalidates else (200, (root / unquote(target[1:])).read_bytes())
        assert (response.status, body) == expected, f"{server.name} is wrong about {target}"


def start_wrk(load, server, seconds):
    command = [
        "wrk",
        "--threads=1",
        f"--connections={load.connections}",
        f"--duration={seconds}",
        "--latency",
        f"http://127.0.0.1:{server.port}{load.targets[0]}",
    ]
    requests = ""
    if len(load.targets) > 1:
        command += f"--script={Path(__file__).with_name('requests.lua')}", "/dev/stdin"
        requests = "\0".join(requests_of(load, server))
    else:  # A script slows wrk down, so a single target uses none.
        headers = {"Host": server.host} | headers_for(load, server, load.targets[0])
        command += (f"--header={name}: {value}" for name, value in headers.items())
    if load.rebuilds:
        rebuild(load)
    wrk = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with wrk.stdin:
        wrk.stdin.write(requests)
    return wrk


def finish_wrk(wrk):
    with wrk:
        report = wrk.stdout.read()
    assert wrk.returncode == 0 and "Non-2xx" not in report, report
    p50, p99 = (
        float(number) * _MILLISECONDS[unit]
        for number, unit in re.findall(r" (?:50|99)% +([\d.]+)(\w+)", report)
    )
    rate, requests = re.search(r"Requests/sec: +(\S+)", report)[1], re.search(r"(\d+) requests", report)[1]
    return Round(float(rate), int(requests), p50, p99, "Socket errors" in report)
