"""The supervisor of one service: it feeds events to the state table and carries out the effects.

Its loop never waits for a start or a stop: callers who want the result wait with a parked reply. It takes
no message's word for what has happened, but looks at the row and the run. So a new one can take over
wherever the last has crashed.
"""

from collections.abc import Callable
from contextlib import closing
from typing import assert_never

import trio

from actors.registry.rows import Row
from actors.runtime.clock import epoch_ms
from actors.runtime.errors import Cause
from actors.runtime.mailbox import Mailbox, Reply
from actors.runtime.supervision import Budget, GaveUp, background, restart_on_crash
from actors.service.diagnosis import LINES_SEARCHED
from actors.service.events import StateChanged
from actors.service.life import Life
from actors.service.messages import (
    Describe,
    Disown,
    Ended,
    FromBrowser,
    Halt,
    Launch,
    ReadLog,
    Recheck,
    RetryDue,
    ServiceMessage,
    Settle,
)
from actors.service.notices import Crashed
from actors.service.runs import Facilities
from actors.service.states import ALIVE, HALTING, STATUS, TRANSITIONS, UNSETTLED, Effect, Event, Phase, Status
from actors.service.vitals import State

# The pause before the first retry. It doubles with each further one that the budget still counts.
FIRST_BACKOFF = 0.25

KEEPS_CRASHING = Cause("keeps-crashing", "{end}; keepAlive gave up after {budget}")


async def service(inbox: Mailbox[ServiceMessage], row: Callable[[], Row], facilities: Facilities) -> None:
    """It owns the service in every phase but STOPPED, and lets go only when nothing of it is left."""

    async def supervisor(runs: trio.Nursery) -> None:
        async with background() as chores:
            await _Supervisor(life, runs, chores, failure).run()

    life, failure = Life(inbox, row, facilities), None
    try:
        with closing(inbox):
            while True:
                try:
                    async with background() as runs:
                        await restart_on_crash(inbox, supervisor, runs)
                except GaveUp as reason:  # That ends this service, and no other.
                    life.attempt, failure = None, f"stopped because {reason}"
                    facilities.events.publish(StateChanged(row().id, Phase.EXITED))
    finally:
        life.claim.release()


class _Supervisor:
    def __init__(self, life: Life, runs: trio.Nursery, chores: trio.Nursery, failure: str | None) -> None:
        self._life = life
        self._runs = runs
        self._chores = chores
        attempt = life.attempt
        self._row = attempt.row if attempt else life.row()
        self._error = None if attempt else failure
        if attempt is None:
            self._phase = Phase.EXITED if failure else Phase.STOPPED
        elif attempt.scope.cancel_called:
            self._phase = Phase.RESTARTING if life.promised else Phase.STOPPING
        else:
            self._phase = Phase.STARTING
        self._status: Status = STATUS.get(self._phase, "running")
        self._exit_code: int | None = None
        self._budget = Budget()
        self._backoff = 0.0
        self._pause = trio.CancelScope()
        self._halting: list[Reply] = []
        self._settling: list[Reply] = []
        self._impatient: list[Reply] = []

    async def run(self) -> None:
        self._catch_up()
        async for message, reply in self._life.inbox:
            self._catch_up()
            with reply:
                self._handle(message, reply)
            self._halting = _park(self._halting, until=self._phase not in HALTING)
            self._settling = _park(self._settling, until=self._phase not in UNSETTLED)
            self._impatient = _park(self._impatient, until=self._phase not in UNSETTLED or self._stuck())

    @property
    def _done(self) -> bool:
        return self._phase is Phase.EXITED and self._life.attempt is not None and self._life.attempt.done

    def _is_due_again(self, order: Launch) -> bool:
        """Dependents that start together share one run of a task."""
        attempt = self._life.attempt
        assert attempt is not None
        return not self._row.runs_like(attempt.row) or (order.needed and attempt.started_at < order.since)

    def _stuck(self) -> bool:
        attempt = self._life.attempt
        return self._phase is Phase.STARTING and attempt is not None and attempt.run.stuck

    def _catch_up(self) -> None:
        before, self._row = self._row, self._life.row()
        if self._row.supersedes(before):
            self._on(Event.STOP)
        if (attempt := self._life.attempt) and self._phase in ALIVE:
            if attempt.run.ready:
                self._on(Event.ANSWER)
            if attempt.ended:
                self._announce(attempt.ended)
                self._on(self._record(attempt.ended))

    def _handle(self, message: ServiceMessage, reply: Reply) -> None:
        match message:
            case Recheck():
                pass
            case Launch(restart=False) if self._done and not self._is_due_again(message):
                reply(self._phase)
            case Launch(restart, limit, since):
                self._life.take_claim()
                if restart or self._phase is not Phase.RESTARTING:
                    # Only a service that was at rest has its tasks run again.
                    since = (since or epoch_ms()) if self._phase in (Phase.STOPPED, Phase.EXITED) else 0
                    self._life.promised = Launch(restart, limit, since)
                found = self._phase
                self._on(Event.RESTART if restart else Event.START)
                reply(found)
            case Halt():
                self._on(Event.STOP)
                self._halting.append(reply)
            case Disown():
                if self._phase is Phase.EXITED and not self._done:
                    self._on(Event.STOP)
                reply(self._phase is Phase.STOPPED)
            case Settle(patient):
                (self._settling if patient else self._impatient).append(reply)
            case Describe():
                self._chores.start_soon(self._describe, reply)
            case ReadLog():
                self._chores.start_soon(self._read_log, message, reply)
            case FromBrowser(lines):
                if self._phase in ALIVE:
                    self._life.log.write_from_browser(lines)
                reply()
            case RetryDue():
                self._on(Event.RETRY)
            case _:
                assert_never(message)

    def _on(self, event: Event) -> None:
        life, before = self._life, self._phase
        self._phase, effect = TRANSITIONS[before][event]
        if self._phase is not before:
            life.facilities.events.publish(StateChanged(self._row.id, self._phase))
        self._status = STATUS.get(self._phase, self._status)
        if event is Event.STOP:
            life.promised = None
        match effect:
            case Effect.NOTHING:
                pass
            case Effect.LAUNCH:
                life.log.begin()
                self._budget = Budget()
                assert life.promised is not None
                self._launch(life.promised, restarts=0)
            case Effect.RELAUNCH:
                assert life.attempt is not None
                self._launch(Launch(limit=life.attempt.order.limit), life.attempt.restarts + 1)
            case Effect.HALT:
                assert life.attempt is not None
                life.attempt.run.has_successor = self._phase is Phase.RESTARTING
                life.attempt.scope.cancel()
            case Effect.WAIT:
                self._pause = trio.CancelScope()
                self._chores.start_soon(self._back_off, self._pause)
            case Effect.CLEAR:
                self._pause.cancel()
                life.attempt = self._error = None
                life.log.leave()
                life.claim.release()
            case _:
                assert_never(effect)

    def _launch(self, order: Launch, restarts: int) -> None:
        self._pause.cancel()
        self._exit_code = self._error = None
        self._life.launch(self._runs, order, restarts)

    async def _back_off(self, scope: trio.CancelScope) -> None:
        with scope:
            await trio.sleep(self._backoff)
            await self._life.inbox.tell(RetryDue())

    def _announce(self, ended: Ended) -> None:
        # Whoever is waiting for the start learns of its failure from the answer.
        awaited = self._phase in HALTING or any(reply.awaited for reply in self._settling + self._impatient)
        if ended.crashed and not awaited:
            crash = Crashed(self._row, ended.exit_code, tuple(self._life.log.tail(LINES_SEARCHED)))
            self._runs.start_soon(self._life.facilities.notices.tell, crash)

    def _record(self, ended: Ended) -> Event:
        self._exit_code, self._error = ended.exit_code, ended.error
        if not (ended.crashed and self._row.keep_alive):
            return Event.END
        attempt = self._budget.spend()
        if attempt is None:
            self._error = KEEPS_CRASHING(end=ended.error, budget=self._budget)
            return Event.END
        self._backoff = FIRST_BACKOFF * 2 ** (attempt - 1)
        self._error = f"{ended.error}; starting it again in {self._backoff:g} s"
        return Event.CRASH

    async def _read_log(self, wish: ReadLog, reply: Reply) -> None:
        with reply:
            reply(await self._life.log.read(wish.grep, wish.since, wish.lines))

    async def _describe(self, reply: Reply) -> None:
        with reply:
            looked_at = self._life.attempt
            vitals = await looked_at.run.vitals() if looked_at and self._phase in ALIVE else None
            attempt = self._life.attempt
            state = State(
                phase=self._phase,
                status=self._status,
                vitals=vitals if attempt is looked_at and self._phase in ALIVE else None,
                started_at=attempt.started_at if attempt else None,
                exit_code=self._exit_code,
                error=self._error,
                restarts=attempt.restarts if attempt else 0,
                log_lossy=self._life.log.lossy,
                narrowed_to=attempt.narrowed_to if attempt else None,
                done=self._done,
                outdated=attempt is not None and not self._row.runs_like(attempt.row),
            )
            reply(state)


def _park(replies: list[Reply], *, until: bool) -> list[Reply]:
    """Answer the replies if the time has come, and return those that must wait on."""
    if until:
        for reply in replies:
            reply()
    return [reply for reply in replies if reply.awaited]
