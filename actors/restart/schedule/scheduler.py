"""Scheduling, cancelling and describing a restart: what the tool and the command line have in common."""

import math
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil
import trio

from actors.restart.dsh import Dsh
from actors.restart.helper.health import address_in
from actors.restart.helper.launch import launch_of
from actors.restart.helper.preflight import preflight
from actors.restart.helper.teardown import wait_until
from actors.restart.messages import Data
from actors.restart.schedule.find_host import Found
from actors.restart.schedule.handoff import hand_off
from actors.restart.schedule.plan import make_plan
from actors.restart.state import detached, waiting_prompts
from actors.restart.state.directory import StateDir
from actors.restart.state.job import Canceller, Job, Pending
from actors.restart.state.options import Options
from actors.restart.state.report import Report, Stage, now
from actors.runtime.errors import Refusal

CHECK_IN_PATIENCE = 20.0
CANCEL_PATIENCE = 5.0
RECENT_REPORTS = 5

_TIMING = ("delaySeconds", "quietSeconds", "maxWaitSeconds", "graceSeconds", "healthSeconds", "reason")


def check_budget(state_dir: StateDir, config: Options) -> None:
    allowed, window = config.max_restarts, config.restart_window_seconds
    if len(stops := state_dir.stops_within(window)) >= allowed:
        wait = math.ceil(stops[-allowed] + window - now().timestamp())
        raise Refusal(
            f"DSH has been restarted {len(stops)} times in {window} s, which looks like a loop. "
            f"Stop, and tell the user; another is possible in {wait} s, "
            "or with a higher maxRestarts in the plugin's config"
        )


@contextmanager
def listing_refusal(state_dir: StateDir, options: Options, profile: str | None = None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        list_unscheduled(state_dir, options, Stage.REFUSED, profile, error=str(refusal))
        raise


def list_unscheduled(
    state_dir: StateDir, options: Options, state: Stage, profile: str | None, error: str | None = None
) -> None:
    """`last.json` stays the record of the last restart that was planned."""
    if options.dry_run:
        return
    report = Report(
        id=_new_id(),
        state=state,
        reason=options.reason,
        requested_at=now(),
        updated_at=now(),
        profile=profile,
        error=error,
    )
    with suppress(OSError, Refusal):
        if not options.force:
            state_dir.check_lasting()
        state_dir.write(f"reports/{report.id}.json", report)
        state_dir.prune_reports()


def _new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


async def prepare(home: Path, found: Found, dsh: Dsh | None, options: Options) -> Job:
    """Raises `Refusal` for all that can be known to go wrong, before anybody is asked or anything written."""
    if not options.force:
        StateDir.of(home, options).check_lasting()
    if options.health_url:
        # The rest of it may be a login token.
        host, port = address_in(options.health_url)
        options = msgspec.structs.replace(
            options, health_url=f"http://{f'[{host}]' if ':' in host else host}:{port}"
        )
    job = Job(
        id=_new_id(),
        requested_at=now(),
        home=str(home),
        options=options,
        plan=await trio.to_thread.run_sync(make_plan, found, dsh, options.relaunch_command),
        dsh=dsh,
    )
    await preflight(job, launch_of(job.plan))
    return job


async def schedule(job: Job, reapers: trio.Nursery, session_id: str | None = None) -> Data:
    """Replace the pending restart, and return once the helper has checked in. A terminal has no session."""
    state_dir = StateDir.of(Path(job.home), job.options)
    if job.options.dry_run:
        state_dir.record(job.first_report().advanced(Stage.DRY_RUN, note="only planned; nothing was stopped"))
        return _scheduled(job, None, "dry-run")
    async with state_dir.locked():
        if earlier := under_way(state_dir):
            await _call_off(state_dir, earlier, None)
            waiting_prompts.hand_on(state_dir, earlier.id, job)
        state_dir.prune()
        noted = {} if session_id is None else {"resume": _note_session(state_dir, job, session_id)}
        handoff, warning = await hand_off(job, state_dir, reapers)
        await wait_until(lambda: state_dir.report(job.id) is not None, CHECK_IN_PATIENCE)
        if (report := state_dir.report(job.id)) is None or report.final:
            waiting_prompts.withdraw(state_dir, job.id)
            cause = report and (report.error or report.note)
            raise Refusal(cause or f"the helper did not check in; see {state_dir.path / 'helper.log'}")
        state_dir.write("pending.json", Pending.of(job, report.helper_pid, handoff, warning))
    return _scheduled(job, report.helper_pid, handoff, warning) | noted


def _note_session(state_dir: StateDir, job: Job, session_id: str) -> Data | None:
    facts = {"ok": False, "sessions": 0, "file": str(state_dir.path / waiting_prompts.FILE)}
    try:
        if not (job.options.resume and job.options.resume_after_restart):
            waiting_prompts.withdraw(state_dir, job.id, session_id)
            return None
        if not (session_id and job.dsh):
            return facts | {"error": "the call came from no DSH session"}
        waiting_prompts.add(state_dir, job, [session_id], job.options.continue_prompt)
    except OSError as error:
        return facts | {"error": str(error.strerror)}
    return facts | {"ok": True, "sessions": len(waiting_prompts.waiting(state_dir))}


def under_way(state_dir: StateDir) -> Pending | None:
    pending = state_dir.pending()
    return pending if pending and state_dir.pending_state(pending) == "running" else None


async def cancel(state_dir: StateDir, *, by: Canceller = "user", session_id: str | None = None) -> Data:
    """The conversations that wait for it are told, except for `session_id`, which has the result."""
    if state_dir.pending() is None:
        raise Refusal("no restart has been scheduled")
    async with state_dir.locked():
        pending = state_dir.pending()
        if pending is None or state_dir.pending_state(pending) != "running":
            state = pending and f": {pending.id} is {state_dir.pending_state(pending)}"
            raise Refusal(f"no restart is pending{state or ''}")
        exited = await _call_off(state_dir, pending, by)
        if session_id:
            waiting_prompts.withdraw(state_dir, pending.id, session_id)
        who = "The user" if by == "user" else "Another session"
        waiting_prompts.call_off(state_dir, pending.id, waiting_prompts.CALLED_OFF.format(who=who))
    return {"ok": True, "id": pending.id, "helperPid": pending.helper_pid, "helperExited": exited}


async def _call_off(state_dir: StateDir, pending: Pending, by: Canceller | None) -> bool:
    """The helper takes its last look under the lock that we hold, so it cannot miss this."""
    if (report := state_dir.report(pending.id)) and report.state is not Stage.WAITING:
        if not report.final:
            raise Refusal(f"restart {pending.id} has already begun to stop the host; wait until it is over")
        return True
    state_dir.cancel_file(pending.id).write_text(now().isoformat())
    with trio.CancelScope(shield=True):
        exited = await wait_until(lambda: not state_dir.helper_alive(pending.id), CANCEL_PATIENCE)
    called_off = msgspec.structs.replace(
        pending, canceled=True, canceled_at=now(), canceled_by=by, helper_exited=exited
    )
    state_dir.write("pending.json", called_off)
    return exited


async def status(
    state_dir: StateDir, find: Callable[[], Awaitable[tuple[Found, Dsh | None]]], options: Options
) -> Data:
    data: Data = {"self": None, "last": None, "pending": None, "plan": None, "stateDir": str(state_dir.path)}
    try:
        found, dsh = await find()
        data["self"] = _described(found.target)
        data["plan"] = msgspec.to_builtins(
            await trio.to_thread.run_sync(make_plan, found, dsh, options.relaunch_command)
        )
    except Refusal as refusal:
        data["planError"] = str(refusal)
    if pending := state_dir.pending():
        state = {"helperAlive": state_dir.helper_alive(pending.id), "state": state_dir.pending_state(pending)}
        data["pending"] = msgspec.to_builtins(pending) | state
    data["last"] = state_dir.read("last.json", dict[str, Any])  # With whatever fields its writer gave it.
    data |= detached.summary(state_dir)
    return data | {"helperPresent": (Path(__file__).parents[1] / "helper" / "__main__.py").exists()}


def overview(state_dir: StateDir) -> Data:
    def row(report: Report) -> Data:
        return {name: value for name, value in msgspec.to_builtins(report).items() if name != "killList"}

    # By its id, because any number of refusals and dry runs may have come since.
    report = (pending := under_way(state_dir)) and state_dir.report(pending.id)
    due = row(report) if report and not report.final else None
    # Read second, so that one that ends meanwhile is not missing from both.
    recent = [
        row(it) if it.final else row(it) | {"state": "lost"}
        for it in state_dir.recent_reports(RECENT_REPORTS + 1)
        if it.final or not state_dir.helper_alive(it.id)
    ]
    return {"pending": due, "recent": recent[:RECENT_REPORTS]} | detached.summary(state_dir)


def _described(host: psutil.Process) -> Data | None:
    with suppress(psutil.Error):
        uptime = round(time.time() - host.create_time())
        facts = {"pid": host.pid, "execPath": host.exe(), "cwd": host.cwd()}
        return facts | {"platform": sys.platform, "uptimeSeconds": uptime}
    return None


def _scheduled(job: Job, helper_pid: int | None, handoff: str, warning: str | None = None) -> Data:
    options = msgspec.to_builtins(job.options)
    plan = msgspec.structs.replace(job.plan, warnings=(*job.plan.warnings, *filter(None, [warning])))
    return {
        "id": job.id,
        "helperPid": helper_pid,
        "handoff": handoff,
        "plan": msgspec.to_builtins(plan),
        "schedule": {name: options[name] for name in _TIMING},
        "dryRun": job.options.dry_run,
    }
