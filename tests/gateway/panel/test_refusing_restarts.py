"""The user sees a restart coming and says no, in Chromium. No restart happens, so one DSH serves all."""

import re

import pytest
from playwright.sync_api import expect

from tests.gateway.panel.test_restarts import converse, last_result
from tests.support.browser import new_page
from tests.support.dsh import ALWAYS_ONLINE
from tests.support.dsh_model import call
from tests.support.panel import PHONE, press
from tests.support.restartable_dsh import RestartableDsh
from tests.support.waiting import WAIT_TIMEOUT, until
from tests.support.world import open_world

CONFIG = {"confirm": "Always", "confirmFallback": "Now", "confirmTimeoutMs": "5m", "delay": 5}


class Conversation:
    def __init__(self, world, page):
        self.dsh, self.page = RestartableDsh(world, CONFIG, browser=True).start(), page
        self.session = converse(self.dsh, page)

    def schedule(self, **arguments):
        self.dsh.prompt(self.session, call("self_restart", action="schedule", **arguments), "Ok.")

    def type(self, answer):
        self.page.get_by_placeholder("Type your answer").fill(answer)
        press(self.page, "Submit")

    def result(self):
        return last_result(self.dsh, self.session)


@pytest.fixture(scope="module")
def conversation(tmp_path_factory, browser):
    with open_world(tmp_path_factory.mktemp("refusing")) as world, new_page(browser) as page:
        yield Conversation(world, page)


@pytest.fixture
def chat(conversation):
    return conversation


@pytest.mark.parametrize("way", ["Dismiss all questions", "Skip", "4"])
def test_closing_skipping_or_the_number_of_cancel_is_a_no_also_to_an_earlier_restart(chat, way):
    chat.schedule()
    chat.type("5m")
    assert "is scheduled: in 300 s" in chat.result()
    chat.schedule()
    expect(chat.page.get_by_text("also calls off the pending restart")).to_be_visible()
    if way == "4":
        chat.type(way)
    else:
        press(chat.page, way)
    assert re.match(
        r"Nothing was scheduled: the user .*\nThe earlier restart \S+ is cancelled", chat.result()
    )
    chat.dsh.restarts.finish("canceled")
    overview = chat.dsh.control("restarts")
    assert overview["pending"] is None
    assert {row["state"] for row in overview["recent"][:2]} == {"canceled", "declined"}


def test_no_argument_overrides_confirm_always_and_the_result_names_what_had_no_effect(chat):
    chat.schedule(confirm=False, confirmTimeoutMs=5000, quietSeconds="a while")
    expect(chat.page.get_by_text(re.compile(r"in 300 s \(by [\d:]+\), it restarts at once"))).to_be_visible()
    press(chat.page, "Skip")
    for note in ("did you mean delaySeconds?", "confirm: false has no effect", '"a while" is not a time'):
        assert note in chat.result()


def test_a_subagent_cannot_get_around_the_question(chat):
    model = chat.dsh.model
    model.script_of_the_next = [call("self_restart", action="schedule", reason="delegated")]
    delegate = call("subagent", description="Restart", prompt="Restart DSH.")
    chat.dsh.prompt(chat.session, delegate, "Ok.")
    expect(chat.page.get_by_text("Restart DSH · delegated")).to_be_visible()
    chat.result()
    requests = len(model.requests[chat.session])
    press(chat.page, "Skip")
    until(
        lambda: len(model.requests[chat.session]) > requests and not chat.dsh.busy(chat.session)
    )  # Its report.
    assert chat.dsh.control("restarts")["recent"][0]["state"] == "declined"


def test_the_countdown_shows_above_everything_and_its_cancel_is_told_to_the_agent(chat):
    page, dsh = chat.page, chat.dsh
    chat.schedule(reason="<b>new</b> tool")
    chat.type("5 minutes")
    chat.result()
    banner = page.get_by_role("timer")
    expect(banner).to_contain_text(re.compile(r"DSH restarts in 4 min \d+ s <b>new</b> tool"))
    size = page.viewport_size
    page.set_viewport_size(PHONE)
    until(
        lambda: (
            page.locator("#root").bounding_box()["height"] == pytest.approx(banner.bounding_box()["y"], abs=1)
        )
    )
    page.get_by_role("tab", name="Trajectory").click(trial=True)
    page.set_viewport_size(size)
    press(page, "Localhost")
    expect(page.get_by_role("article")).to_be_visible()
    expect(banner).to_have_count(1)
    press(page, "Add service")
    banner.get_by_role("button", name="Cancel").click(trial=True)
    page.keyboard.press("Escape")
    press(page, "Details")
    press(page, "Go to session")
    press(page, "Account menu")
    page.get_by_role("menuitem", name="Settings").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    press(banner, "Cancel")
    expect(banner).to_be_hidden()
    expect(page.locator("body")).to_have_css("padding-bottom", "0px")
    page.keyboard.press("Escape")
    dsh.restarts.finish("canceled")
    dsh.wait_resumed(chat.session, containing="The user cancelled the restart that you scheduled")
    assert "The user cancelled the restart of DSH" in dsh.turn(dsh.session()).told


def test_a_refused_restart_is_listed(chat):
    patch = chat.dsh.profile.dir / "cordis.patch.yml"
    good = patch.read_bytes()
    patch.write_text("[]\n- id: [")
    try:
        assert "would not boot" in chat.dsh.restart(chat.session, reason="a typo")
    finally:
        patch.write_bytes(good)
    press(chat.page, "Localhost")
    expect(chat.page.get_by_role("listitem").filter(has_text="Refuseda typo")).to_contain_text(
        "YAMLException"
    )
    press(chat.page, "Details")
    press(chat.page, "Go to session")


@pytest.mark.exhaustive
def test_the_card_and_the_countdown_are_in_the_language_of_the_tab(chat):
    state = chat.page.context.storage_state()
    with chat.page.context.browser.new_context(locale="zh-CN", storage_state=state) as context:
        page = context.new_page()
        page.add_init_script(ALWAYS_ONLINE)
        with page.expect_response("**/dsh-nursery/viewer?language=zh*", timeout=3 * WAIT_TIMEOUT * 1000):
            page.goto(chat.dsh.login_url, wait_until="commit")
        expect(page.get_by_text("Hello there.").first).to_be_visible()
        chat.schedule(reason="新插件")
        expect(page.get_by_text("重启 DSH · 新插件")).to_be_visible()
        expect(page.get_by_text(re.compile("^何时重启 DSH？若 300 秒内"))).to_be_visible()
        page.get_by_role("radio", name="60 秒后").click()
        press(page, "提交")
        assert "is scheduled: in 60 s" in chat.result()
        expect(page.get_by_role("timer")).to_contain_text("后重启")
        assert "is cancelled" in chat.dsh.restart(chat.session, "cancel")
    with chat.page.expect_response("**/dsh-nursery/viewer?language=en*"):
        chat.page.evaluate("window.dispatchEvent(new Event('focus'))")
    until(lambda: chat.dsh.restarts.read("resume.json") is None)
