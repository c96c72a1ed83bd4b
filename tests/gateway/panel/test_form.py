"""Adding and editing services in the panel, in Chromium."""

from playwright.sync_api import expect

from tests.support.network import environment_of
from tests.support.panel import SERVER, card, face, press


def test_a_typo_is_mended_from_the_failed_card_and_leaves_one_row(world, panel):
    press(panel, "Add service")
    form = panel.get_by_role("dialog")
    form.get_by_label("Directory").fill("~/project")
    form.get_by_role("textbox", name="Command").fill("pyhton serve.py")
    panel.keyboard.press("Escape")
    press(panel, "Add service")
    form.get_by_label("Name", exact=True).fill("web")
    press(form, "Add and start")
    web = card(panel, "web")
    expect(web.get_by_role("alert")).to_contain_text("The command was not found")
    [before] = world.rows()

    web.get_by_text("Edit", exact=True).click()
    command = form.get_by_role("textbox", name="Command")
    expect(command).to_be_focused()
    expect(command).to_have_value("pyhton serve.py")
    command.fill("exit 4")
    command.press("Enter")
    expect(web.get_by_role("alert")).to_contain_text("It ended with exit code 4")
    expect(form).to_be_hidden()
    expect(web).to_contain_text("Exited")

    press(web, "Edit")
    command.fill(SERVER)
    press(form, "Save and start")
    expect(web).to_contain_text("Running")
    expect(web.get_by_role("alert")).to_have_count(0)
    expect(face(panel, "web")).to_be_focused()
    assert [(it["id"], it["port"], it["cmd"]) for it in world.rows()] == [
        (before["id"], before["port"], SERVER)
    ]


def test_every_field_can_be_set_and_cleared_and_what_is_untouched_stays(world, client, panel):
    (world.project / ".env").write_text("FROM_FILE=yes\n")
    client.serve("register", kind="static", name="assets")
    odd = {"KEY": "two\nlines ", "QUOTED": '"as is"'}
    client.serve("register", name="web", cmd=f"true\n{SERVER}", env=odd)
    form = panel.get_by_role("dialog")
    press(card(panel, "web"), "Edit")
    variables = form.get_by_label("Variables, one on a line")
    shown = variables.input_value()
    variables.fill(f"{shown}\nnonsense")
    press(form, "Save")
    expect(form).to_contain_text("Line 3 of the variables is not NAME=value.")
    variables.fill(f"{shown}\n# A comment\nexport MODE='a b'")
    form.get_by_label("Starts after").fill("asets")
    press(form, "Save")
    expect(form).to_contain_text("It is to start after “asets”, but no service has that name.")
    expect(form.get_by_label("Starts after")).to_be_focused()

    form.get_by_label("Starts after").fill("assets, ")
    form.get_by_label("Path to open").fill("/admin")
    form.get_by_label("Ready when").select_option("log")
    form.get_by_label("Path or text to wait for").fill("listening")
    form.get_by_label("File of variables").fill(".env")
    for label in ("Auto-start", "Restart after a crash"):
        form.get_by_role("switch", name=label).check()
    press(form, "Save")
    expect(form).to_be_hidden()
    web = client.service("start", id="web")
    wanted = {"after": ["assets"], "path": "/admin", "ready": "log:listening", "envFile": ".env"}
    wanted |= {"autoStart": True, "keepAlive": True, "cmd": f"true\n{SERVER}", "env": odd | {"MODE": "a b"}}
    assert web | wanted == web
    assert environment_of({"url": f"http://127.0.0.1:{web['port']}/"})["FROM_FILE"] == "yes"

    expect(card(panel, "web").get_by_role("button", name="Auto-start", pressed=True)).to_be_visible()
    press(card(panel, "web"), "Edit")
    for label in ("Starts after", "Path to open", "File of variables", "Variables, one on a line"):
        form.get_by_label(label).fill("")
    form.get_by_label("Ready when").select_option("port")
    press(form, "Save")
    expect(form).to_be_hidden()
    web = client.show("web")
    assert not any(map(web.get, ("after", "path", "ready", "envFile", "env")))
    assert web["autoStart"]


def test_adding_what_exists_changes_nothing_and_offers_to_edit_it(world, client, panel):
    client.serve("register", name="web", cmd=SERVER, autoStart=True, start=False)
    before = world.rows()
    press(panel, "Add service")
    form = panel.get_by_role("dialog")
    command, name = form.get_by_role("textbox", name="Command"), form.get_by_label("Name", exact=True)
    form.get_by_label("Directory").fill("~/project")
    command.fill("another command")
    name.fill("web")
    press(form, "Add and start")
    expect(form).to_contain_text("This project has a service called “web” already.")
    command.fill(SERVER)
    name.fill("shop")
    press(form, "Add and start")
    expect(form).to_contain_text("This service exists already, as “web”.")
    assert world.rows() == before

    press(form, "Edit web")
    expect(name).to_have_value("shop")
    press(form, "Save")
    expect(card(panel, "shop")).to_contain_text("Stopped")
    assert world.rows() == [before[0] | {"name": "shop"}]


def test_a_new_name_says_who_still_asks_for_the_old_one(client, panel):
    client.serve("register", name="db", cmd="true", ready="exit", start=False)
    client.serve("register", name="api", cmd=SERVER, after=["db"], start=False)
    press(card(panel, "db"), "Edit")
    warning = panel.get_by_text("Change “db” in api too: under “Starts after”, and wherever $PORT_DB")
    expect(warning).to_have_count(0)
    panel.get_by_label("Name", exact=True).fill("postgres")
    expect(warning).to_be_visible()


def test_the_form_fills_itself_from_what_dev_finds(world, panel):
    for directory in ("empty", "shop", "two/a", "two/b"):
        (world.project.parent / directory).mkdir(parents=True)
    for directory in ("two/a", "two/b"):
        (world.project.parent / directory / "index.html").touch()
    (world.project.parent / "shop/nursery.toml").write_text(
        "[services.migrate]\ncmd = 'true'\nready = 'exit'\n"
        f"[services.api]\ncmd = {SERVER!r}\nafter = ['migrate']\n"
    )
    press(panel, "Add service")
    form = panel.get_by_role("dialog")

    def fill_in(directory):
        form.get_by_label("Directory").fill(directory)
        press(form, "Fill in from the project’s files")

    fill_in("~/empty")
    expect(form).to_contain_text("Nothing to start was found")
    fill_in("~/two")
    expect(form).to_contain_text("Several things fit: a, b.")
    fill_in("~/project")
    expect(form.get_by_role("radio", name="Static site")).to_be_checked()
    expect(form).to_contain_text("From index.html")
    fill_in("~/shop")
    form.get_by_role("button", name="api").click()
    expect(form.get_by_role("textbox", name="Command")).to_have_value(SERVER)
    expect(form.get_by_label("Starts after")).to_have_value("migrate")
    assert not world.settings.registry_file.exists()

    press(form, "Add and start all 2")
    expect(card(panel, "migrate")).to_contain_text("Done")
    expect(card(panel, "api")).to_contain_text("Running")
