import pytest

from tests.support.named import UPSTREAM, Name
from tests.support.world import open_world


@pytest.fixture
def web(client):
    return Name(client.service("register", name="web", cmd=UPSTREAM))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One nursery and one service for the tests of a file that change neither."""
    with open_world(tmp_path_factory.mktemp("shared")) as world:
        client = world.client()
        name = Name(client.service("register", name="web", cmd=UPSTREAM))
        name.client = client
        yield name


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.errors = []
        page.on(
            "console",
            lambda message: (
                message.type == "error" and "404" not in message.text and page.errors.append(message.text)
            ),
        )
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
