"""Runs a browser's loads through each proxy to one nginx, which shares wrk's core. Takes two minutes."""

import argparse
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from bench.static.contenders import NGINX, OURS, Server, nginx, start_peer
from bench.static.loads import KIB, MIB, MODULES, Load, check_bytes, scripts
from bench.static.race import OTHER_CORES, Race, on_the_servers_core
from bench.support.report import print_machine, print_table, progress
from bench.support.stage import stage
from tests.support.npm import installed

HERE = Path(__file__).parent
CADDY = "Caddy"
GIB = 1 << 30
# The slow reader rests this long after each MiB.
READERS_PAUSE = 0.005


class Nursery(Server):
    def processes(self):
        """The nursery alone. Its service is the upstream server, and does not count."""
        return {psutil.Process(self.pid)}


def lay_out(root):
    for name, size in (("100k.bin", 100 * KIB), ("10m.bin", 10 * MIB)):
        (root / name).write_bytes(os.urandom(size))
    with (root / "1g.bin").open("wb") as sparse:
        sparse.truncate(GIB)
    modules = scripts(root, "assets", MODULES)
    return [
        Load("Cached files", modules, browser=True),
        Load("Cached, 304", modules, browser=True, revalidates=True),
        Load("100 KiB", ("/100k.bin",)),
        Load("10 MiB", ("/10m.bin",), connections=8),
    ]


def start_proxies(world):
    client = world.client()
    # A new home hands out its lowest port first.
    command = ["taskset", "-c", OTHER_CORES[0], *nginx(world, upstream := world.ports[0])]
    service = client.service("register", name="site", cmd=f"exec {shlex.join(map(str, command))}")
    named, ports = urlsplit(service["namedUrl"]), iter(reversed(world.ports))
    ours = Nursery(OURS, named.port, client.nursery.pid, named.hostname)

    def peer(name, command, env=None):
        return replace(
            start_peer(world, name, port := next(ports), command(port), env), domain=named.hostname
        )

    portless = ["node", installed(HERE / "package.json") / "portless" / "dist" / "cli.js"]
    private = {
        "PORTLESS_STATE_DIR": str(world.home / "portless"),
        "PORTLESS_SYNC_HOSTS": "0",
        "PORTLESS_LAN": "0",
    }
    alias = [*portless, "alias", named.hostname.partition(".")[0], str(upstream)]
    subprocess.run(alias, env=world.env | private, check=True, capture_output=True)

    def caddy(port):
        config = world.project.with_name("Caddyfile")
        site = f"http://:{port} {{\nbind 127.0.0.1\nreverse_proxy 127.0.0.1:{upstream}\n}}\n"
        config.write_text("{\nadmin off\nauto_https off\n}\n" + site)
        return ["caddy", "run", "--config", config]

    return [
        ours,
        peer(NGINX, lambda port: nginx(world, port, HERE / "nginx.conf", upstream=upstream)),
        peer(CADDY, caddy),
        peer(
            "portless",
            lambda port: [*portless, "proxy", "start", "--foreground", "--no-tls", "-p", str(port)],
            private,
        ),
    ]


def added_by_a_slow_reader(server):
    """In MiB: the highest resident size during a download of 1 GiB, minus the size before the download."""
    server.get("/100k.bin")
    process = psutil.Process(server.pid)
    before = highest = process.memory_info().rss
    with socket.create_connection(("127.0.0.1", server.port)) as sock:
        sock.sendall(f"GET /1g.bin HTTP/1.0\r\nHost: {server.host}\r\n\r\n".encode())
        received = 0
        while data := sock.recv(MIB, socket.MSG_WAITALL):
            received += len(data)
            highest = max(highest, process.memory_info().rss)
            time.sleep(READERS_PAUSE)
    assert received > GIB
    return (highest - before) / MIB


def report(race, loads):
    rates = {name: race.medians(name, "rate") for name in race.memory}

    def ratios(title, ours, theirs):
        return [title, *(f"{our / their:.2f}" for our, their in zip(ours, theirs, strict=True)), ""]

    rows = [[name, *(f"{rate:,.0f}" for rate in rates[name]), f"{race.memory[name]:.0f}"] for name in rates]
    rows += [ratios(f"Rate ÷ {peer}'s", rates[OURS], rates[peer]) for peer in (CADDY, NGINX)]
    rows.append(ratios("CPU a request ÷ nginx's", race.cpu(OURS), race.cpu(NGINX)))
    print_table(["Requests a second", *(load.name for load in loads), "Memory (MiB)"], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.proxy", description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, choices=range(1, 100), metavar="N")
    rounds = parser.parse_args().rounds
    if not (OTHER_CORES and all(map(shutil.which, ("wrk", "nginx", "caddy", "npm", "taskset")))):
        sys.exit("this needs two cores, npm, and Debian's wrk, nginx and caddy")
    with stage() as world:
        loads = lay_out(world.project)
        with on_the_servers_core():
            servers = start_proxies(world)
        added = added_by_a_slow_reader(servers[0])
        race = Race(servers, loads)
        for load in loads:
            progress(load.name)
            for server in servers:
                check_bytes(load, server, world.project)
            race.run(load, rounds)
        report(race, loads)
    print(f"\nA download of 1 GiB to a slow reader adds {added:.1f} MiB.")
    print_machine()


if __name__ == "__main__":
    main()
