"""`dsh-nursery self-restart`, which is also `dsh-restart-planner`. It reads no config, and asks nobody."""

import json
import sys

import msgspec
import trio

from actors.peers.wire import ask_peer
from actors.restart.dsh import Dsh
from actors.restart.messages import Data, DescribeHost
from actors.restart.schedule import find_host, outside, scheduler
from actors.restart.schedule.plan import make_plan
from actors.restart.state.config import Config
from actors.restart.state.directory import StateDir, explaining_disk_errors
from actors.restart.state.options import Options
from actors.runtime.errors import Refusal
from actors.runtime.supervision import background
from actors.settings import Settings
from gateway.tools.self_restart_text import describe

ACTIONS = ("status", "resolve", "schedule", "cancel", "login", "stop")


def run(action: str, given: Data, caller_pid: int | None, target_pid: int | None, *, as_json: bool) -> int:
    """`given` has the flags under their names in `Options`."""
    try:
        with explaining_disk_errors():
            data = trio.run(_act, action, given, caller_pid, target_pid)
    except Refusal as refusal:
        if as_json:
            print(json.dumps({"ok": False, "error": str(refusal)}, indent=2))
        else:
            print(f"dsh-nursery: {refusal}", file=sys.stderr)
        return 1
    print(json.dumps(data, indent=2) if as_json else describe(action, data))
    return 0


async def _act(action: str, given: Data, caller_pid: int | None, target_pid: int | None) -> Data:
    settings, config = Settings.from_environment(), Config().overridden(given)
    config.check()
    options = config.options
    state_dir = StateDir.of(settings.home, options)

    async def find() -> tuple[find_host.Found, Dsh | None]:
        found = find_host.locate(settings, caller_pid, target_pid)
        return found, await ask_peer(found.peer, DescribeHost()) if found.peer else None

    match action:
        case "cancel":
            return await scheduler.cancel(state_dir)
        case "login":
            if not sys.stdout.isatty():  # As in an agent's shell, whose output goes into a session's log.
                raise Refusal("the login URL is a secret, and is printed only to a terminal")
            return await outside.login(settings, state_dir, target_pid)
        case "stop":
            return await outside.stop(state_dir, target_pid, options)
        case "resolve":
            return dict(msgspec.to_builtins(make_plan(*await find(), options.relaunch_command)))
        case "schedule":
            found, dsh = await find()
            with scheduler.listing_refusal(state_dir, options, dsh.profile if dsh else None):
                job = await scheduler.prepare(settings.home, found, dsh, options)
            async with background() as reapers:
                return await scheduler.schedule(job, reapers) | config.remarks
    return await scheduler.status(state_dir, find, Options())
