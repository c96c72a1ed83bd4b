"""`python -m actors.restart.helper STATE_DIR ID`. A nursery of an earlier version may be its scheduler."""

import os
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import psutil
import trio

from actors.process.identity import alive
from actors.restart.helper.health import Probe
from actors.restart.helper.idleness import ask_nursery, wait_quiet
from actors.restart.helper.journal import Journal, Over
from actors.restart.helper.launch import InPlace, Launch, launch_of, target_of
from actors.restart.helper.plugins import Failures
from actors.restart.helper.preflight import preflight
from actors.restart.helper.relaunch import Relaunch
from actors.restart.helper.teardown import ask_to_end, doomed_below, end_all, kill_all, wait_until
from actors.restart.helper.terminal import terminal_of
from actors.restart.messages import DETACHED_ADVICE, Depart, Departure, FailedPlugins, Follow
from actors.restart.state.directory import LOCK_PATIENCE, StateDir
from actors.restart.state.job import Job, Pending
from actors.restart.state.report import Stage, now
from actors.runtime.errors import Refusal
from actors.runtime.files import wait_lock
from actors.runtime.supervision import background

WATCH_POLL = 0.1


class _Restart:
    def __init__(self, job: Job, journal: Journal, target: psutil.Process, launch: Launch) -> None:
        self._job = job
        self._journal = journal
        self._state_dir = journal.state_dir
        self._target = target
        self._launch = launch
        self._failed_before: Failures | None = None

    async def run(self) -> None:
        job = self._job
        self._journal.advance(
            Stage.WAITING,
            helper_pid=os.getpid(),
            parent_pid=os.getppid(),
            cancel_file=str(self._state_dir.cancel_file(job.id)),
        )
        await self._wait_for_the_moment()
        try:
            doomed = doomed_below(self._target, job.dsh)
        except psutil.NoSuchProcess:
            raise _quit() from None
        probe, same_process = Probe(job, [self._target, *doomed]), InPlace(self._target)
        with tempfile.TemporaryFile() as output, terminal_of(self._target) as tell:
            relaunch = Relaunch(job, self._journal, self._launch, probe, output)
            in_place = await self._stop_host(doomed)
            await relaunch.see_up(same_process if in_place else None, self._failed_before)
            if (report := self._journal.report).detached:
                rolled_back = " on its last good configuration" if report.rolled_back else ""
                tell(f"DSH is up again{rolled_back}, outside this terminal. {DETACHED_ADVICE}")

    async def _wait_for_the_moment(self) -> None:
        options = self._job.options
        async with background() as tasks:
            tasks.start_soon(self._watch)
            async with self._state_dir.locked():  # The scheduler has it until it has said that we are due.
                if warning := self._check_due().warning:
                    self._journal.advance(Stage.WAITING, warning=warning)
            with suppress(Refusal):
                await ask_nursery(self._job, Follow())
                self._failed_before = await ask_nursery(self._job, FailedPlugins())
            await trio.sleep(options.delay_seconds)
            deadline = trio.current_time() + options.max_wait_seconds
            await wait_quiet(self._job, deadline)
            await preflight(self._job, self._launch)  # The agent may have edited more since.
            look = await wait_quiet(self._job, deadline)
        async with self._state_dir.locked():
            self._check_wanted()
            self._check_due()
            self._state_dir.count_stop()
            idle_ms = look.idle_ms if look.quiet else None
            self._journal.advance(
                Stage.QUIET_REACHED, idle_ms=idle_ms, quiet_by=look.by, cap_hit=not look.quiet
            )

    async def _watch(self) -> None:
        while True:
            self._check_wanted()
            await trio.sleep(WATCH_POLL)

    def _check_wanted(self) -> None:
        if self._state_dir.cancel_file(self._job.id).exists():
            raise Over(Stage.CANCELED)
        if not alive(self._target):
            raise _quit()

    def _check_due(self) -> Pending:
        if (pending := self._state_dir.pending()) is None or pending.id != self._job.id:
            raise Over(Stage.CANCELED, note="its scheduler ended before it had confirmed it")
        return pending

    async def _stop_host(self, doomed: list[psutil.Process]) -> bool:
        """Returns whether the host has replaced itself."""
        job, target, grace = self._job, self._target, self._job.options.grace_seconds
        marker, departure = self._state_dir.exec_marker(job.id), Departure()
        with suppress(Refusal):
            departure = await ask_nursery(job, Depart(job.id))
        if not alive(target):
            raise _quit()
        deadline = trio.current_time() + grace
        ask_to_end(target, [target])
        forced = not await wait_until(lambda: marker.exists() or not alive(target), grace)
        if forced and (failures := await kill_all(target, [target])):
            raise Refusal(failures[0])
        in_place = marker.exists() and not forced
        if departure.in_place and not (in_place or forced):
            raise _quit()
        failures = await end_all(target, doomed, max(0, deadline - trio.current_time()))
        self._journal.advance(
            Stage.STOPPED,
            killed_at=now(),
            kill_count=len(doomed) + 1 - len(failures),
            kill_failures=tuple(failures),
            forced=forced,
            interrupted=departure.interrupted,
        )
        return in_place


def _quit() -> Over:
    return Over(Stage.EXITED_EARLY, note="something else ended the host, so it was not started again")


async def _carry_out(job: Job, journal: Journal) -> None:
    try:
        if (target := target_of(job.plan)) is None:
            raise _quit()
        await _Restart(job, journal, target, launch_of(job.plan)).run()
    except Over as over:
        journal.advance(over.state, **over.facts)
    except Refusal as refusal:
        journal.advance(Stage.ERROR, error=str(refusal))
    except Exception as error:  # noqa: BLE001  # Nobody else is left to say so.
        journal.log(traceback.format_exc())
        journal.advance(Stage.ERROR, error=repr(error))


async def main(state_dir: StateDir, restart_id: str) -> int:
    job = state_dir.job(restart_id)
    if job is None or not state_dir.use_up_allowance(restart_id):
        state_dir.log("helper.log", f"[{restart_id}] refused: no scheduler has allowed this restart")
        return 1
    # Whoever asks whether we are alive holds this lock for a moment.
    async with wait_lock(state_dir.helper_lock(restart_id), LOCK_PATIENCE):
        await _carry_out(job, Journal(job, state_dir))
    state_dir.clear_away(restart_id)
    return 0


if __name__ == "__main__":
    sys.exit(trio.run(main, StateDir(Path(sys.argv[1])), sys.argv[2]))
