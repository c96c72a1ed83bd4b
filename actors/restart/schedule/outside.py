"""What the user can do with a DSH that has left its terminal: log in to it, and end it."""

from contextlib import suppress

import psutil

from actors.peers.discovery import live_peers
from actors.peers.wire import ask_peer
from actors.restart.helper.teardown import doomed_below, end_all
from actors.restart.messages import Data, Login
from actors.restart.state import detached
from actors.restart.state.directory import StateDir
from actors.restart.state.options import Options
from actors.restart.state.proof import proving
from actors.runtime.errors import Refusal
from actors.settings import Settings


async def login(settings: Settings, state_dir: StateDir, pid: int | None) -> Data:
    """Of several, the one that has left its terminal is meant."""
    peers = {it.owner.host_pid: it for it in live_peers(settings.peer_dir) if it.dsh}
    outside = [it.dsh.pid for it in detached.living(state_dir) if it.dsh.pid in peers]
    pid = _one_of(outside if outside and pid is None else list(peers), pid, "DSH that runs the plugin")
    with proving(settings) as secret:
        return {"pid": pid, "url": await ask_peer(peers[pid], Login(secret))}


async def stop(state_dir: StateDir, pid: int | None, options: Options) -> Data:
    """Only a process that a restart has launched, and that has introduced itself as DSH."""
    hosts = {it.dsh.pid: it for it in detached.living(state_dir)}
    host = hosts[_one_of(list(hosts), pid, "DSH that a restart has left outside its terminal")]
    if process := host.process():
        with suppress(psutil.NoSuchProcess):
            tree = [process, *doomed_below(process, host.dsh)]
            if failures := await end_all(process, tree, options.grace_seconds):
                raise Refusal(failures[0])
    return {"ok": True, "pid": host.dsh.pid}


def _one_of(pids: list[int], named: int | None, what: str) -> int:
    if named is not None and named not in pids:
        raise Refusal(f"pid {named} is no {what}")
    if named is None and not pids:
        raise Refusal(f"there is no {what}")
    if named is None and len(pids) > 1:
        raise Refusal(f"there is more than one {what}; give --target-pid {' or '.join(map(str, pids))}")
    return named or pids[0]
