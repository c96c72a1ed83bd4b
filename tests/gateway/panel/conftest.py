import pytest

from tests.support.control import Control


@pytest.fixture
def panel(client, page):
    """The stand-alone panel, with the full token. No script of it may throw."""
    thrown = []
    page.on("pageerror", lambda error: thrown.append(error))
    page.goto(Control.of(client).panel_url)
    yield page
    assert thrown == []
