"""Runs every load against every server, prints the tables and writes the chart. Takes six minutes."""

import argparse
import resource
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from bench.static import strain
from bench.static.chart import bar_charts
from bench.static.contenders import NGINX, OURS, start_ours, start_peers
from bench.static.loads import MIB, REAL_SITE, check_bytes, lay_out, read_files
from bench.static.page import measure_page
from bench.static.race import OTHER_CORES, Race, on_the_servers_core
from bench.support.report import print_machine, print_table, progress
from bench.support.stage import stage

CHART = Path(__file__).parents[2] / "docs" / "static-files.svg"
PAGE_ROUNDS = 9
PROGRAMS = ("wrk", "nginx", "caddy", "chromium", "npm")


def report(race, loads):
    names, titles = list(race.memory), [load.name for load in loads]
    rates = {name: race.medians(name, "rate") for name in names}

    def ratios(ours, theirs):
        return [f"{our / their:.2f}" for our, their in zip(ours, theirs, strict=True)]

    def latencies(name):
        pairs = zip(race.medians(name, "p50"), race.medians(name, "p99"), strict=True)
        return [" / ".join(f"{ms:.{0 if ms >= 10 else 1}f}" for ms in pair) for pair in pairs]

    rows = [[name, *(f"{rate:,.0f}" for rate in rates[name]), f"{race.memory[name]:.0f}"] for name in names]
    rows.append(["Rate ÷ nginx's", *ratios(rates[OURS], rates[NGINX]), ""])
    rows.append(["CPU a request ÷ nginx's", *ratios(race.cpu(OURS), race.cpu(NGINX)), ""])
    print_table(["Requests a second", *titles, "Memory (MiB)"], rows)
    print()
    print_table(["p50 / p99 (ms)", *titles], [[name, *latencies(name)] for name in names])
    print()

    panels = {
        f"{title}: requests a second": {name: rates[name][number] for name in names}
        for number, title in enumerate(titles)
    }
    CHART.write_text(bar_charts(panels | {"Memory: MiB, less is better": race.memory}, OURS))


def measure_strain(world, ours, client, loads):
    small = next(load for load in loads if load.name == "1 KiB")
    heaviest = [*loads, replace(small, name="1 KiB on 1,000 connections", connections=1000)]
    p99, worst = max((strain.list_p99(load, ours, client), load.name) for load in heaviest)
    stale, edits = strain.stale_responses(small, ours, world.project)
    client.close()
    with on_the_servers_core():
        fresh, _ = start_ours(world)
    added = strain.added_memory(fresh, world.project) / MIB
    return [
        [f"p99 of `list`, on the worst load ({worst})", f"{p99:.0f} ms"],
        ["Stale responses right after an edit", f"{stale} of {edits}"],
        ["Memory added by 1,000 connections and ten downloads of 1 GiB", f"{added:.1f} MiB"],
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.static", description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, choices=range(1, 100), metavar="N")
    rounds = parser.parse_args().rounds
    if not (OTHER_CORES and REAL_SITE.is_dir() and all(map(shutil.which, PROGRAMS))):
        sys.exit("this needs two cores, npm, and Debian's wrk, nginx, caddy, chromium and python3-doc")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with stage() as world:
        loads = lay_out(world.project)
        with on_the_servers_core():
            ours, client = start_ours(world)
            servers = [ours, *start_peers(world)]
        progress("checking the bytes served")
        for server in servers:
            for load in loads:
                check_bytes(load, server, world.project)
        race = Race(servers, loads)
        for load in loads:
            progress(load.name)
            read_files(load, world.project)
            race.run(load, rounds)
        report(race, loads)
        progress("loading a page in Chromium")
        titles = [
            "500 modules (ms)",
            "New files",
            "Reload",
            "Server's CPU, new files",
            "Server's CPU, reload",
        ]
        print_table(titles, measure_page(servers[:2], world.project, PAGE_ROUNDS))
        print()
        print_table(["Under load", "dsh-nursery"], measure_strain(world, ours, client, loads))
    print_machine()


if __name__ == "__main__":
    main()
