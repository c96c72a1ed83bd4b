"""A new service starts while its row goes to the disk, and the reply waits for both."""

import errno
import threading
from functools import partial

import pytest
import trio

from actors.fleet.messages import ListServices, Register
from actors.registry import store
from actors.registry.ports import is_free
from actors.registry.rows import Definition
from actors.root import open_root
from actors.runtime.errors import Refusal
from actors.runtime.files import replace_unchanged
from actors.runtime.mailbox import LONGEST
from tests.support.processes import fixture_command
from tests.support.waiting import PATIENCE


@pytest.fixture
def before_the_save(monkeypatch):
    """Holds the first save in its thread until it is given something to do there."""
    steps, given = [], threading.Event()

    def held(*arguments):
        assert given.wait(PATIENCE)
        while steps:
            steps.pop()()
        return replace_unchanged(*arguments)

    def give(step):
        steps.append(step)
        given.set()

    monkeypatch.setattr(store, "replace_unchanged", held)
    return give


async def register_and(step, root, world):
    """`step` is taken once the service runs, by when there must be neither a row nor a reply."""
    definition = Definition(dir=str(world.project), cmd=f"exec {fixture_command('server')}", name="web")
    answers = []

    async def register():
        try:
            answers.append(await root.fleet.ask(Register(definition), within=LONGEST))
        except Refusal as refusal:
            answers.append(refusal)

    async with trio.open_nursery() as tasks:
        tasks.start_soon(register)
        with trio.fail_after(PATIENCE):
            while [it.status for it in (await root.fleet.ask(ListServices())).services] != ["running"]:
                await trio.sleep(0.01)
        assert not answers
        assert not world.settings.registry_file.exists()
        step()
    return answers[0]


async def test_a_failed_save_ends_what_was_started(world, before_the_save):
    def fill_the_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    async with open_root(world.settings) as root:
        refusal = await register_and(partial(before_the_save, fill_the_disk), root, world)
        assert str(refusal).startswith("cannot save")
        assert is_free(world.ports[0])
        assert (await root.fleet.ask(ListServices())).services == ()


async def test_an_editors_save_meanwhile_keeps_both_rows_and_the_run(world, before_the_save):
    edit = partial(world.write_rows, {"id": "mine", "dir": str(world.project), "cmd": "true"})
    async with open_root(world.settings) as root:
        web = await register_and(partial(before_the_save, edit), root, world)
        assert [(row["id"], row.get("port")) for row in world.rows()] == [("mine", None), (web.id, web.port)]
        listed = (await root.fleet.ask(ListServices())).services
        assert {it.id: it.pid for it in listed} == {"mine": None, web.id: web.pid}


async def test_a_row_that_has_taken_its_port_meanwhile_wins(world, before_the_save):
    edit = partial(
        world.write_rows, {"id": "mine", "dir": str(world.project), "cmd": "true", "port": world.ports[0]}
    )
    async with open_root(world.settings) as root:
        refusal = await register_and(partial(before_the_save, edit), root, world)
        assert "the same port" in str(refusal)
        assert [row["id"] for row in world.rows()] == ["mine"]
        assert is_free(world.ports[0])
