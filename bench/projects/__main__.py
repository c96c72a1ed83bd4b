"""Give each project one `dev`, in two work trees at once, and open its pages in Chromium.

    python -m bench.projects [NAME...]

It needs micromamba, Chromium, and for one row Debian's ruby-railties, ruby-activemodel and puma.
The first run makes the projects, and keeps them in bench/.work.
"""

import re
import subprocess
import sys
import time

from playwright.sync_api import Error as BrowserError

from actors.project.commands import follow
from actors.project.folder import Survey
from actors.project.stacks import FRAMEWORKS
from bench.projects.large import print_finding_times
from bench.projects.making import ENV, RECIPES, install_tools, work_trees
from bench.support.report import print_machine, print_table, progress
from bench.support.stage import stage
from tests.support.browser import open_page
from tests.support.client import Refused
from tests.support.waiting import POLL

PAGE_TIMEOUT = 240
# Some templates load fonts and pictures from the internet.
_ELSEWHERE = re.compile(r"^https?://(?!(localhost|127\.0\.0\.1)[:/])")


def main():
    install_tools()
    rows, ran = [], set()
    for name in sys.argv[1:] or RECIPES:
        try:
            trees = work_trees(name)
            services = trial(trees, RECIPES[name]["pages"])
        except subprocess.CalledProcessError:
            commands, result = "", "could not be made here"
        except (AssertionError, OSError, Refused, BrowserError) as error:
            progress(f"{name}: {error}")
            commands, result = "", f"FAILED: {(str(error) or repr(error)).splitlines()[0]}"
        else:
            commands = "<br>".join(
                f"`{service['cmd']}`" if service.get("cmd") else "static" for service in services
            )
            result = "works"
            ran |= {framework for service in services for framework in frameworks_of(service)}
        progress(f"{name}: {result}")
        rows.append([name, RECIPES[name].get("generator", "by its manual"), commands, result])
    print_table(["Project", "Made with", "What `dev` ran", "In two worktrees at once"], rows)
    print(f"\n{sum(row[-1] == 'works' for row in rows)} of {len(rows)} work.")
    print(f"Never run: {', '.join(known.name for known in FRAMEWORKS if known.name not in ran)}.\n")
    print_finding_times()
    print_machine()


def trial(trees, pages):
    """The services of the first work tree, once every page of both has come from a port of its own."""
    with stage() as world, open_page() as page:
        page.route(_ELSEWHERE, lambda route: route.abort())
        client = world.client(ENV)
        calls = []
        for tree in trees:
            client.session = {"id": tree.parent.name, "cwd": str(tree)}
            calls.append(client.submit_tool("serve", action="dev"))
        projects = [settled(client, call.result(PAGE_TIMEOUT)["value"]["services"]) for call in calls]
        urls = [service["url"] for services in projects for service in services if service.get("url")]
        assert len(set(urls)) == len(urls), f"a port is shared: {urls}"
        for services in projects:
            by_name = {service["name"]: service for service in services}
            assert by_name.keys() >= pages.keys(), f"found {', '.join(by_name)}"
            for name, selector in pages.items():
                service = by_name[name]
                url, ports = service.get("url", ""), (service["port"], service.get("usualPort"))
                assert any(f":{port}/" in url for port in ports), f"{name} is at {url}, not on one of {ports}"
                browse(page, url, selector)
        assert not {service["id"] for service in projects[0]} & {service["id"] for service in projects[1]}, (
            "a row is shared"
        )
    return projects[0]


def settled(client, services):
    """A cold start can outlast the wait of `dev`."""
    deadline = time.monotonic() + PAGE_TIMEOUT
    while True:
        services = [client.show(service["id"]) for service in services]
        for service in services:
            assert not service.get("error"), f"{service['name']}: {service['error']}"
        if all(service["status"] in ("running", "exited") for service in services):
            return services
        assert time.monotonic() < deadline, "it is still starting"
        time.sleep(10 * POLL)


def browse(page, url, selector):
    """Some servers show a page of their own while they build, and reload it."""
    page.errors.clear()
    response = page.goto(url, timeout=1000 * PAGE_TIMEOUT, wait_until="domcontentloaded")
    try:
        page.locator(selector).first.wait_for(state="attached", timeout=1000 * PAGE_TIMEOUT)
    except BrowserError:
        raise AssertionError(f"{url} gave {response.status} and no {selector}: {page.errors[:3]}") from None


def frameworks_of(service):
    servers = follow(Survey(service["dir"]).top, service.get("cmd") or "").servers()
    return {server.framework.name for server in servers}


if __name__ == "__main__":
    main()
