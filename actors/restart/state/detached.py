"""`detached.json`: each DSH that a restart has launched outside any terminal, where Ctrl-C cannot end it."""

import sys
from contextlib import suppress

import msgspec
import psutil

from actors.process.identity import alive, started
from actors.restart.dsh import Dsh
from actors.restart.state.directory import StateDir

FILE = "detached.json"


class Detached(msgspec.Struct, frozen=True):
    """A process is known by its pid and its start, which on Linux counts from the machine's boot."""

    dsh: Dsh
    started: float
    machine_boot: str

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.dsh.pid)
            if (started(process), _machine_boot()) == (self.started, self.machine_boot) and alive(process):
                return process
        return None


def living(state_dir: StateDir) -> list[Detached]:
    return [it for it in state_dir.read(FILE, list[Detached]) or [] if it.process()]


def add(state_dir: StateDir, dsh: Dsh) -> None:
    state_dir.write(
        FILE, [*living(state_dir), Detached(dsh, started(psutil.Process(dsh.pid)), _machine_boot())]
    )


def summary(state_dir: StateDir) -> dict[str, object]:
    """To be added to a result."""
    hosts = [{"pid": it.dsh.pid, "profile": it.dsh.profile} for it in living(state_dir)]
    return {"detached": hosts} if hosts else {}


def _machine_boot() -> str:
    if sys.platform != "linux":
        return ""
    from actors.process.linux.procfs import boot_id

    return boot_id()
