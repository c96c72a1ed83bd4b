"""One `dev` with no arguments starts a real project, and a browser can run its pages."""

import pytest

from tests.support.network import fetch
from tests.support.npm import NEXT_OFFLINE, next_project, npm_project
from tests.support.projects import pnpm_env, pnpm_project, python_project
from tests.support.waiting import until


@pytest.fixture
def project(world):
    (world.project / "index.html").unlink()
    return world.project


def dev(client):
    """The services by name. On a busy machine, a start can outlast the call's wait."""
    names = [it["name"] for it in client.serve("dev")["value"]["services"]]
    until(lambda: all(it["status"] != "starting" for it in client.services()), 120)
    return {name: client.show(name) for name in names}


def url_of(service):
    assert service["url"] == f"http://localhost:{service['port']}/"
    return service["url"]


def wait_for_heading(page, service, heading):
    page.goto(url_of(service), timeout=120_000)  # The first request may compile the page.
    page.get_by_role("heading", name=heading).wait_for()


def test_vite(world, project, page):
    npm_project("vite-app", project)
    [service] = dev(world.client({"npm_config_update_notifier": "false"})).values()
    wait_for_heading(page, service, "route /")


@pytest.mark.exhaustive
def test_next(world, project, page):
    next_project(project)
    [service] = dev(world.client(NEXT_OFFLINE)).values()
    wait_for_heading(page, service, "hydrated")


@pytest.mark.parametrize(("fixture", "heading"), [("django-app", "Django"), ("fastapi-app", "FastAPI")])
def test_a_python_app_in_its_own_environment(world, project, fixture, heading):
    python_project(fixture, project)
    [service] = dev(world.client()).values()
    assert service["cmd"].startswith(".venv/bin/python ")
    assert fetch(url_of(service)) == (200, f"<h1>{heading}</h1>")


def test_each_app_of_a_pnpm_workspace(world, project, page):
    pnpm_project(project)
    services = dev(world.client(pnpm_env()))
    assert services.keys() == {"web", "admin"}
    for name, service in services.items():
        wait_for_heading(page, service, f"hello from {name}")


def test_a_procfile_with_its_env_file_its_release_task_and_a_worker(world, project):
    python_project("procfile-app", project)
    services = dev(world.client())
    assert fetch(url_of(services["web"])) == (200, "<h1>from the env file</h1>")
    assert (services["release"]["phase"], services["release"]["exitCode"]) == ("done", 0)
    assert services["worker"]["status"] == "running"
