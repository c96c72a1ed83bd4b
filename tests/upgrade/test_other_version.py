"""A nursery or a plugin of another version is not served, and the message says what to do."""

import json
import shutil
import socket
import subprocess
import venv
from pathlib import Path

import pytest
import trio

from actors import __version__
from actors.peers.discovery import live_peers
from tests.support.dsh import Dsh, url_in
from tests.support.processes import NURSERY, alive, fixture_command
from tests.support.wheel import CHECKOUT

PACKAGES = ("actors", "gateway")
SERVER = f"exec {fixture_command('server')}"
ADVICE = "is from another version of dsh-nursery; quit its host and start it again"


class Installation:
    """A copy of the source in an environment that borrows our dependencies."""

    def __init__(self, directory):
        venv.create(directory, symlinks=True)
        self.program = (str(directory / "bin" / "python"), "-P", "-m", "gateway")
        [self.packages] = directory.glob("lib/*/site-packages")
        (self.packages / "dependencies.pth").write_text(str(Path(trio.__file__).parents[1]))
        self.reinstall()

    def reinstall(self):
        """As pip does it: the old files go, whatever is running from them."""
        for name in PACKAGES:
            shutil.rmtree(self.packages / name, ignore_errors=True)
            shutil.copytree(CHECKOUT / name, self.packages / name)


def test_code_that_no_longer_fits_after_an_upgrade_names_that(world, tmp_path):
    installation = Installation(tmp_path / "installation")
    client = world.client(program=installation.program)
    client.services()
    installation.reinstall()
    (installation.packages / "actors/fleet/dev.py").write_text("from actors.settings import A_NEW_NAME")
    assert client.refusal("dev").startswith("dsh-nursery was upgraded while it ran; quit its host")
    assert "ImportError" in client.take_stderr()


def test_each_of_two_versions_says_to_restart_the_others_host(world, tmp_path):
    installation = Installation(tmp_path / "installation")
    with (installation.packages / "actors/__init__.py").open("a") as file:
        file.write('__version__ = "0.0.1"\n')
    programs = {"ours": NURSERY, "theirs": installation.program}
    clients = {name: world.client(program=program) for name, program in programs.items()}
    pids = {
        name: client.service("register", name=name, cmd=f"{SERVER} # {name}")["pid"]
        for name, client in clients.items()
    }

    for own, other in (("ours", "theirs"), ("theirs", "ours")):
        assert ADVICE in clients[own].show(other)["error"]
        assert f"(pid {clients[other].process.pid})" in clients[own].refusal("stop", id=other)
        assert ADVICE in clients[own].refusal("restart", id=other)
        done = subprocess.run([*programs[own], "stop", other], env=world.env, capture_output=True, text=True)
        assert (done.returncode, ADVICE in done.stderr) == (1, True)
    assert all(map(alive, pids.values()))


def test_a_call_without_a_version_is_not_carried_out(world, client):
    """Up to 0.2.0, a call had no version."""
    web = client.service("register", name="web", cmd=SERVER)
    [peer] = live_peers(world.settings.peer_dir)
    call = {"token": peer.token, "request": {"type": "Stop", "key": web["id"]}}
    with socket.create_connection(("127.0.0.1", peer.port)) as connection, connection.makefile() as answer:
        connection.sendall(json.dumps(call).encode() + b"\n")
        assert json.load(answer)["refusal"]["code"] == "other-version"
    assert alive(web["pid"])


@pytest.mark.exhaustive
def test_a_plugin_of_another_version_tells_the_model_and_the_panel_what_to_do(world):
    dsh = Dsh(world).install()
    manifest = dsh.profile.package_dir("dsh-nursery") / "package.json"
    manifest.write_text(manifest.read_text().replace(__version__, "0.0.1"))
    session = dsh.start().session()
    advice = "run dsh-nursery install, then quit DSH and start it again"
    assert advice in dsh.serve(session, "list").text
    assert advice in dsh.fetch("/api/localhost.list")[1]

    dsh.install().stop()
    url_in(dsh.start().serve(session, "register", kind="static"))
