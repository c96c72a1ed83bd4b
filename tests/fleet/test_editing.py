"""Changing a service: which row a call means, and what becomes of its run."""

import pytest

from tests.support.network import environment_of, fetch
from tests.support.processes import alive, fixture_command
from tests.support.waiting import until

SERVER = f"exec {fixture_command('server')}"


def test_registering_again_after_a_typo_corrects_the_row(world, client):
    assert "exited with code 127" in client.refusal("register", name="web", cmd="pyhton app.py")
    [failed] = world.rows()
    result = client.serve("register", name="web", cmd=SERVER)
    assert "replaces its command, whose last start failed: pyhton app.py" in result["text"]
    assert [(it["id"], it["port"], it["cmd"]) for it in world.rows()] == [
        (failed["id"], failed["port"], SERVER)
    ]
    assert client.service("stop", id="web")["status"] == "stopped"


def test_a_failed_start_is_remembered_after_its_nursery_has_gone(world):
    first = world.client()
    first.refusal("register", name="web", cmd="exit 3")
    first.close()
    assert world.client().service("register", name="web", cmd=SERVER)["status"] == "running"
    assert len(world.rows()) == 1


@pytest.mark.parametrize("first", ["runs", "was stopped", "was never started", "has crashed"])
def test_a_row_whose_start_did_not_fail_is_never_overwritten(world, client, first):
    before = client.service("register", name="web", cmd=SERVER, start=first != "was never started")
    if first == "was stopped":
        client.serve("stop", id="web")
    if first == "has crashed":
        fetch(f"{before['url']}exit/1")
        until(lambda: client.show("web")["status"] == "exited")
    text = client.text("register", name="web", cmd=f"{SERVER} ::1", start=False)
    assert f"register with id {before['id']}" in text
    assert [it["cmd"] for it in world.rows()] == [SERVER, f"{SERVER} ::1"]


def test_a_failed_row_is_corrected_only_by_its_given_name(world, client):
    client.refusal("register", cmd="exit 3")
    client.serve("register", cmd=SERVER)
    assert len(world.rows()) == 2


@pytest.mark.parametrize("action", ["register", "restart", "start"])
def test_an_id_with_fields_edits_that_row_and_restarts_it(world, client, action):
    (elsewhere := world.project / "api").mkdir()
    before = client.service("register", name="api", dir="api", cmd=SERVER, env={"A": "1"}, path="/x")
    result = client.serve(action, id="api", cmd=f"B=2 {SERVER}", env={"C": "3"}, path="/")
    [after] = result["value"]["services"]
    assert (after["id"], after["port"], after["dir"]) == (before["id"], before["port"], str(elsewhere))
    assert "restarted with the new settings" in result["text"]
    assert {it: environment_of(after).get(it) for it in "ABC"} == {"A": "1", "B": "2", "C": "3"}
    assert not alive(before["pid"])
    assert len(world.rows()) == 1


def test_an_edit_changes_only_the_variables_that_it_names_and_names_those_that_went(client):
    client.serve("register", name="api", cmd=SERVER, env={"DATABASE_URL": "x", "A": "1", "B": "2"})
    edited = client.service("restart", id="api", env={"DEBUG": "1"})
    assert environment_of(edited)["DATABASE_URL"] == "x"
    assert "notes" not in client.service("register", id="api", env={"NEVER_SET": None})
    for arguments, left, went in (
        ({"id": "api", "env": {"A": None}}, {"DATABASE_URL": "x", "B": "2", "DEBUG": "1"}, "A"),
        ({"cmd": SERVER, "env": {"B": "3", "C": None}}, {"B": "3"}, "DATABASE_URL, DEBUG"),
        ({"id": "api", "env": {}}, {}, "B"),
    ):
        service = client.service("register", start=False, **arguments)
        assert service.get("env", {}) == left
        assert f"removed from its env: {went}" in service["notes"]


@pytest.mark.parametrize("action", ["start", "restart"])
@pytest.mark.parametrize("fields", [{}, {"env": {"A": "1"}}])
def test_dir_only_says_where_to_look_unless_it_is_given_to_register(world, client, action, fields):
    (inner := world.project / "api").mkdir()
    client.serve("register", name="api", dir="api", cmd=SERVER, start=False)
    assert client.service(action, id="api", dir=".", **fields)["dir"] == str(inner)
    (world.project / "other").mkdir()
    assert "register with id moves it" in client.text("start", id="api", dir="other", **fields)
    assert world.rows()[0]["dir"] == str(inner)


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
def test_an_edit_never_widens_a_sandbox_and_a_new_declaration_does(world, client, mode):
    client.session["sandbox"] = narrow = {"mode": "read-only", "workspaceRoot": str(world.project)}
    client.serve("register", name="web", cmd=SERVER, env={"A": "1"}, start=False)
    client.session["sandbox"] = wide = narrow | {"mode": mode}
    for edit in ({"name": "shop"}, {"kind": "static"}, {"cmd": SERVER}):
        text = client.text("register", id=world.rows()[0]["id"], start=False, **edit)
        assert (world.rows()[0]["sandbox"], world.rows()[0]["env"]) == (narrow, {"A": "1"})
    assert "an edit never widens a sandbox" in text
    text = client.text("register", cmd=SERVER, start=False)
    assert (world.rows()[0]["sandbox"], world.rows()[0]["env"]) == (wide, {})
    assert "it now has this session's sandbox" in text and "removed from its env: A" in text


def test_an_unknown_id_adds_nothing(world, client):
    assert "to add a service, leave its id out" in client.refusal("register", id="web", cmd=SERVER)
    assert client.services() == []


def test_registering_the_same_command_again_applies_what_is_new(world, client):
    client.serve("register", name="db", cmd=f"{SERVER} 127.0.0.1")
    client.serve("register", name="web", cmd=SERVER, env={"A": "1"}, after=["db"])
    assert environment_of(client.service("register", cmd=SERVER, env={"A": "2"}))["A"] == "2"
    assert {"A", "PORT_DB"}.isdisjoint(
        environment_of(client.service("register", cmd=SERVER, env={}, after=[]))
    )

    (world.project / "other.html").write_text("other")
    client.serve("register", kind="static")
    assert fetch(client.service("register", kind="static", entry="other.html")["url"]) == (200, "other")


def test_an_edit_that_does_not_affect_the_run_leaves_it_alone(client):
    before = client.service("register", name="web", cmd=SERVER, env={"A": "1"})
    after = client.service("register", id="web", name="shop", env={"A": "1"}, keepAlive=True, path="/cart")
    assert (after["pid"], after["name"], after["url"]) == (before["pid"], "shop", f"{before['url']}cart")


def test_without_start_the_old_settings_run_on_and_the_row_says_so(client):
    before = client.service("register", name="web", cmd=SERVER)
    text = client.text("register", id="web", cmd=f"A=1 {SERVER}", start=False)
    assert "the old settings still run" in text
    assert (client.show("web")["pid"], client.show("web")["outdated"]) == (before["pid"], True)
    after = client.service("restart", id="web")
    assert environment_of(after)["A"] == "1"
    assert "outdated" not in after


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"dir": "missing"}, "directory does not exist"),
        ({"after": ["web"]}, "cycle"),
        ({"ready": "soon"}, "it must be port, tcp, start, exit, log:TEXT or http:/path"),
        ({"ready": "log:"}, "it must be port"),
        ({"path": "cart"}, "must start with /"),
        ({"after": ["nope"]}, "no such service; nothing is changed"),
        ({"envFile": "nope.env"}, "nope.env does not exist"),
        ({"cmd": "sleep 60"}, "is the same service already"),
    ],
)
def test_a_refused_edit_changes_nothing(world, client, edit, cause):
    client.serve("register", name="twin", cmd="sleep 60", start=False)
    before, text = (
        client.service("register", name="web", cmd=SERVER),
        world.settings.registry_file.read_bytes(),
    )
    assert cause in client.refusal("register", id="web", env={"A": "1"}, **edit)
    assert world.settings.registry_file.read_bytes() == text
    assert client.show("web")["pid"] == before["pid"]


def test_another_nurserys_service_is_edited_and_stays_its_own(world, client):
    before = client.service("register", name="web", cmd=SERVER)
    after = world.client().service("restart", id="web", cmd=f"A=1 {SERVER}", env={"B": "2"})
    assert after["owner"] == before["owner"]
    assert (environment_of(after)["A"], environment_of(after)["B"]) == ("1", "2")


def test_an_edited_row_takes_the_editing_sessions_sandbox(world, client):
    client.serve("register", name="web", cmd=SERVER, start=False)
    for mode in ("workspace-write", "read-only"):
        client.session["sandbox"] = policy = {"mode": mode, "workspaceRoot": str(world.project)}
        text = client.text("register", id="web", keepAlive=True, start=False)
        assert world.rows()[0]["sandbox"] == policy
        assert "it now has this session's sandbox" in text


def test_ports_in_env_are_filled_in_and_nothing_else_is(client):
    api = client.service("register", name="my-api", cmd=f"{SERVER} 127.0.0.1", start=False)
    given = "http://localhost:$PORT_MY_API ${PORT_MY_API}x $PORT/${PORT} $HOME $PORTAL $PORT_NOBODY $$"
    result = client.serve("register", cmd=SERVER, env={"API": given})
    [web] = result["value"]["services"]
    theirs, own = api["port"], web["port"]
    assert (
        environment_of(web)["API"]
        == f"http://localhost:{theirs} {theirs}x {own}/{own} $HOME $PORTAL $PORT_NOBODY $$"
    )
    assert "$PORT_NOBODY in its env is left as it is" in result["text"]
    assert web["env"] == {"API": given}


def test_a_rename_a_move_and_a_second_namesake_are_said(world, client):
    (world.project / "api").mkdir()
    api = client.service("register", name="api", kind="static", dir="api")
    client.serve("register", name="web", kind="static", after=["api"])
    assert "api is still named by web" in client.text("register", id="api", name="shop")
    assert f"second shop, beside {api['id']}" in client.text("register", name="shop", cmd="x", start=False)
    (world.project / "new").mkdir()
    assert f"it is moved from {world.project}" in client.text("register", id="web", dir="new", after=[])


def test_a_model_that_fills_in_every_argument_edits_nothing(client):
    before = client.service("register", name="web", cmd=SERVER, env={"A": "1"}, keepAlive=True)
    blanks = {"kind": "spawned", "cmd": "", "dir": "", "env": {}, "after": [], "keepAlive": False}
    after = client.service("restart", id="web", **blanks)
    assert (after["env"], after["keepAlive"]) == ({"A": "1"}, True)
    assert after["pid"] != before["pid"]


def test_a_task_that_has_been_edited_is_not_done_any_more(client):
    client.serve("register", name="task", cmd="echo one", ready="exit")
    assert "it last ran with the old settings" in client.text(
        "register", id="task", cmd="echo two", start=False
    )
    client.serve("start", id="task")
    assert client.service("logs", id="task")["log"] == ["two"]
