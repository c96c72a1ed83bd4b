"""`dev` with the steps that a fresh clone or worktree lacks: listing them, and with `setup` running them.

A step runs as a task row, so it has a sandbox, a log and an owner like any service. One lock for each project
puts the callers of all nurseries in a queue, and each plans anew when its turn comes, so a step runs once.
The work goes on when the call has returned.
"""

import json
import logging
import math
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import chain, repeat

import trio
from msgspec.structs import replace

from actors.fleet.backend import ServiceBackend
from actors.fleet.dev import develop, find
from actors.fleet.launching import StepEffects
from actors.fleet.messages import MAX_WAIT, Dev, Logs, Start
from actors.fleet.views import DONE, Development, Service, SetupStep
from actors.model.problem import Problem, problem
from actors.model.spec import Row
from actors.project.found import Found, FoundService
from actors.project.merging import Situation, merge
from actors.project.setup.guarding import REFUSAL_CODE, REFUSAL_PREFIX
from actors.project.setup.plan import Plan, make_plan, shown
from actors.project.setup.steps import STEP_ORIGIN, PlannedStep, Record, Records, identities, is_step
from actors.runtime.errors import Refusal, expected, internal, reason_of
from actors.runtime.files import is_locked, try_lock
from actors.runtime.threads import in_thread
from actors.service.logs.folding import folded
from actors.settings import Settings

POLL_INTERVAL = 0.1
# However long the steps took, the services get this long to fail or to answer.
MIN_WAIT = 2.0
LINES_WHILE_RUNNING, LINES_IN_A_FAILURE = 5, 30

# Node reports a folder that it cannot create on a read-only file system as missing.
_DENIED = re.compile(
    r"(?i)read-?only ?file ?system|EROFS|EPERM|EACCES|ENOENT.{0,40}mkdir|not permitted|denied"
)

logger = logging.getLogger(__name__)


def plan_for(request: Dev, settings: Settings) -> Plan:
    """This blocks."""
    root, found = find(request.dir, request.cwd)
    return make_plan(root, found, Records(settings, root).read(), setup=request.setup and request.start)


def preview(request: Dev, settings: Settings) -> tuple[str, Found, list[SetupStep]]:
    """The project's root, its services and its missing steps, without a nursery. This blocks."""
    plan = plan_for(request, settings)
    return plan.root, plan.found, list(map(as_planned, shown(plan.steps, setup=False)))


def as_planned(step: PlannedStep) -> SetupStep:
    reason = step.obstacle or step.reason
    return SetupStep(
        step.name, step.kind, step.cmd, "held" if step.obstacle else "needed", reason, step.notes
    )


async def develop_with_steps(backend: ServiceBackend, request: Dev, jobs: trio.Nursery) -> Development:
    """`jobs` outlives the call."""
    setup = _Setup(backend, request, await in_thread(plan_for, request, backend.settings))
    await setup.remove_old_rows()
    if not (request.setup and request.start and (shown(setup.plan.steps, setup=True) or setup.is_taken())):
        return await setup.start_services(request.wait)
    registered = await setup.register()
    jobs.start_soon(setup.run)
    with trio.move_on_at(setup.deadline):
        await setup.steps_over.wait()
    if not setup.steps_over.is_set():
        return await setup.with_steps(registered, unfinished=True)
    return await setup.wait_result()


class _Setup:
    def __init__(self, backend: ServiceBackend, request: Dev, plan: Plan) -> None:
        self.plan = plan
        self.deadline = math.inf if request.patient else trio.current_time() + request.wait
        self.steps_over = trio.Event()
        self._backend = backend
        self._request = request
        self._records = Records(backend.settings, plan.root)
        # What has become of each step that this call has dealt with.
        self._outcomes: dict[str, SetupStep] = {}
        # The names of the services that were asked for.
        self._wanted = {service.name for service in plan.found.services}
        self._effects = StepEffects()
        # The notes on changed rows, which only the first registration gives.
        self._notes: tuple[Problem, ...] = ()
        self._result: Development | Refusal | None = None
        self._over = trio.Event()

    async def run(self) -> None:
        try:
            async with self._turn() as has_waited:
                await self._run_steps(has_waited)
            self.steps_over.set()
            wait = min(self._request.wait, max(self.deadline - trio.current_time(), MIN_WAIT))
            self._result = await self.start_services(wait)
        except Exception as error:  # Nobody may be waiting any more, and the other services must go on.
            if (refusal := expected(error)) is None:
                logger.exception("the setup of %s failed", self.plan.root)
            self._result = refusal or internal(error)
        self.steps_over.set()
        self._over.set()

    async def wait_result(self) -> Development:
        await self._over.wait()
        if isinstance(self._result, Development):
            return self._result
        raise self._result or Refusal("was-stopped")

    def is_taken(self) -> bool:
        return is_locked(self._records.lock_file)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[bool]:
        """Hold the project's lock, and say whether another caller had it first."""
        for has_waited in chain([False], repeat(True)):
            with try_lock(self._records.lock_file) as is_ours:
                if is_ours:
                    yield has_waited
                    return
            await trio.sleep(POLL_INTERVAL)

    async def register(self) -> Development:
        development = await develop(self._backend, replace(self._request, start=False), *self._project())
        self._notes += tuple(note for note in development.listing.notes if note not in self.plan.found.notes)
        rows = (await self._backend.read()).rows
        self._wanted = {_found_name(rows[key]) for key in development.chosen if key in rows}
        return development

    def _project(self) -> tuple[str, Found]:
        return self.plan.root, self.plan.found

    async def _run_steps(self, has_waited: bool) -> None:
        while True:
            self.plan = await in_thread(plan_for, self._request, self._backend.settings)
            steps = (step for step in self._needed() if step.name not in self._outcomes)
            if not (step := next(steps, None)):
                return
            await self.register()
            if failed := next(filter(None, map(self._effects.awaited.get, sorted(step.services))), None):
                outcome = replace(as_planned(step), reason=problem("step/after-failure", name=failed))
            elif step.task is None:
                outcome = as_planned(step)
            else:
                outcome = await self._run_step(step, step.task, has_waited)
                failed = step.name if outcome.state == "failed" else None
            self._outcomes[step.name] = outcome
            if failed and step.task:
                # Whoever stops a step, as `down` does, wants nothing more to start.
                is_stopped = outcome.reason is not None and outcome.reason.code == "was-stopped"
                self._block(self._wanted if is_stopped else step.services, failed)

    def _block(self, services: Iterable[str], step: str) -> None:
        self._effects.awaited = dict.fromkeys(services, step) | self._effects.awaited

    def _needed(self) -> list[PlannedStep]:
        steps = [step for step in self.plan.steps if not step.services or step.services & self._wanted]
        return shown(steps, setup=self._request.setup)

    async def _run_step(self, step: PlannedStep, task: FoundService, has_waited: bool) -> SetupStep:
        rows = await self._rows()
        if task.origin != STEP_ORIGIN:  # A database makes its data when it first starts.
            service = await self._wait_started(rows[task.name], restart=False)
            return await self._judged(step, service, succeeded=service.status == "running")
        servers = [service for service in self.plan.found.services if service.name in task.after]
        if edited := [server.name for server in servers if rows[server.name].cmd != server.cmd]:
            return replace(
                as_planned(step), state="held", reason=problem("step/edited-database", name=edited[0])
            )
        record = self._records.read().get(step.name)
        if has_waited and record and record.outcome == "begun" and step.name in rows:
            [service] = await self._backend.views(rows[step.name])
            if not service.alive:  # The step has just failed for the caller before us.
                return await self._judged(step, service, succeeded=False)
        row = await self._save(task, rows.get(step.name))
        self._record(step, Record("begun"))
        service = await self._wait_started(row, restart=True)
        outcome = await self._judged(step, service, succeeded=service.phase == DONE)
        if outcome.state == "done":
            self._record(
                step, Record("done", step.fingerprint, await in_thread(identities, step.data_folders))
            )
            self._effects.outdated |= step.services
        elif outcome.state == "held":
            self._record(step, Record("held"))
            await self._backend.stop(row)  # A task that has exited would fail every `check`.
        return outcome

    def _record(self, step: PlannedStep, record: Record) -> None:
        try:
            self._records.save(step.name, record)
        except OSError as error:
            raise Refusal(
                "cannot-save", file=self._records.lock_file.parent, reason=reason_of(error)
            ) from None

    async def _rows(self) -> dict[str, Row]:
        """The rows of the project's services and steps, by their names in the plan."""
        rows = (await self._backend.read()).valid_rows()
        return {_found_name(row): row for row in rows if row.found and row.found.root == self.plan.root}

    async def _save(self, task: FoundService, row: Row | None) -> Row:
        """An edit of the row lasts, as for a service. That is how a caller moves a manager's cache."""
        request, ports = self._request, self._backend.settings.ports
        sandbox = request.sandbox and request.sandbox.pinned()
        now = Situation(
            self.plan.root, [row] if row else [], ports, sandbox=sandbox, session_id=request.session_id
        )
        servers = [service for service in self.plan.found.services if service.name in task.after]
        changes, _ = await in_thread(merge, [*servers, task], now)
        saved = (await self._backend.save(changes[-1].put)).row
        assert saved is not None
        return saved

    async def _wait_started(self, row: Row, *, restart: bool) -> Service:
        start = Start(row.id, MAX_WAIT, restart, self._request.sandbox)
        try:
            service = await self._backend.start(start)
            while service.status == "starting":  # A step has no time limit.
                await trio.sleep(POLL_INTERVAL)
                [service] = await self._backend.views(row)
        except Refusal as refusal:
            [service] = await self._backend.views(row)
            return replace(service, phase="exited", status="exited", error=service.error or refusal.problem)
        return service

    async def _judged(self, step: PlannedStep, service: Service, *, succeeded: bool) -> SetupStep:
        outcome = replace(as_planned(step), id=service.id)
        if succeeded:
            return replace(outcome, state="done", reason=None)
        log = tuple(folded(await self._log(service))[-LINES_IN_A_FAILURE:])
        refused = [line.removeprefix(REFUSAL_PREFIX) for line in log if line.startswith(REFUSAL_PREFIX)]
        if service.exit_code == REFUSAL_CODE and refused:
            said = tuple(line for line in log if line and not line.startswith(REFUSAL_PREFIX))[
                -LINES_WHILE_RUNNING:
            ]
            return replace(outcome, state="held", reason=problem("step/refused", place=refused[-1]), log=said)
        cause = _cause(step, service, log)
        return replace(outcome, state="failed", reason=cause, log=log)

    async def _log(self, service: Service) -> tuple[str, ...]:
        with suppress(Refusal):  # The row has been removed.
            return (await self._backend.logs(Logs(service.id))).log or ()
        return ()

    async def remove_old_rows(self) -> None:
        """A step's row stays for its log while the step is needed or its run is remembered."""
        needed = {step.name for step in self.plan.steps if step.reason and step.task}
        rows = [row for name, row in (await self._rows()).items() if is_step(row) and name not in needed]
        for row, service in zip(rows, await self._backend.views(*rows), strict=True):
            if not (service.alive or service.phase == DONE or self.is_taken()):
                await self._backend.remove(row)

    async def start_services(self, wait: float) -> Development:
        for name, service in (await self._step_views()).items():
            if service.alive and name not in self._outcomes:  # Another caller's setup is at work.
                users = (step.services for step in self.plan.steps if step.name == name)
                self._block(next(users, ()), name)
        request = replace(self._request, wait=wait)
        development = await develop(self._backend, request, *self._project(), self._effects)
        return await self.with_steps(development, unfinished=False)

    async def _step_views(self) -> dict[str, Service]:
        rows = {name: row for name, row in (await self._rows()).items() if is_step(row)}
        return dict(zip(rows, await self._backend.views(*rows.values()), strict=True)) if rows else {}

    async def with_steps(self, development: Development, *, unfinished: bool) -> Development:
        steps, views = dict(self._outcomes), await self._step_views()
        for step in self._needed():
            if step.name not in steps:
                steps[step.name] = as_planned(step)
                if (service := views.get(step.name)) and service.alive:
                    log = (await self._log(service))[-LINES_WHILE_RUNNING:]
                    steps[step.name] = replace(
                        steps[step.name], id=service.id, state="running", reason=None, log=log
                    )
        listing = development.listing
        notes = [*self._notes, *listing.notes]
        if unfinished:
            notes.append(problem("setup-unfinished"))
        elif not self._request.setup and any(step.state == "needed" for step in steps.values()):
            notes.append(problem("setup-needed"))
        notes = [note for index, note in enumerate(notes) if note not in notes[:index]]
        services = listing.services
        if any(step.kind == "install" and step.state != "done" for step in steps.values()):
            services = tuple(map(_without_install_note, services))
        listing = replace(listing, services=services, notes=tuple(notes), steps=tuple(steps.values()))
        return replace(development, listing=listing)


def _without_install_note(service: Service) -> Service:
    return replace(service, notes=tuple(note for note in service.notes if note.code != "install-first"))


def _found_name(row: Row) -> str:
    return str(row.found.fields.name) if row.found else row.name


def _cause(step: PlannedStep, service: Service, log: tuple[str, ...]) -> Problem:
    """Why a step has failed. If its sandbox has denied a package manager a write, that was to its cache."""
    cause = replace(service.error or problem("was-stopped"), log=())
    hints = tuple(hint for hint in cause.hints if hint.code != "stays-registered")
    may_move_cache = step.local_cache and not step.local_cache.keys() & service.env.keys()
    if may_move_cache and service.sandbox and service.sandbox.confines and any(map(_DENIED.search, log)):
        call = json.dumps({"action": "register", "id": service.id, "env": step.local_cache, "start": False})
        hints = (problem("step/cache-denied", policy=service.sandbox.summary, call=call),)
    return replace(cause, hints=hints)
