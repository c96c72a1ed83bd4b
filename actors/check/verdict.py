"""A check from beginning to end: wait for the edit, visit the services, and say what was seen.

Each service gets a `_Part` with what counts for it. The verdict is `failed` if any part has a fault, or else
`unverified` if any part was not seen.
"""

import dataclasses
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import trio
from msgspec.structs import replace

from actors.check import standing
from actors.check.browser.running import Browser
from actors.check.choosing import Scope, scope_of
from actors.check.faults import described, distinct, is_known
from actors.check.filled import FilledValues, remember, remembered
from actors.check.last_verdict import record_verdict
from actors.check.messages import BROWSER_SETTING, Check
from actors.check.monitor import AskFleet, Monitor, forward_events
from actors.check.probing import Findings, chosen_path, path_of, probe
from actors.check.settling import Settled, settle
from actors.check.standing import Error, Record, Visit
from actors.fleet.messages import Logs
from actors.fleet.subscription import Subscription
from actors.fleet.views import DONE, Listing, Service
from actors.model.problem import Problem, problem
from actors.model.verdict import Fault, OtherService, Verdict
from actors.registry.snapshot import Snapshot
from actors.runtime.errors import Refusal
from actors.runtime.supervision import background
from actors.service.logs.buffer import MAX_ASKED
from actors.service.logs.traces import FROM_BROWSER, OLD_PAGE
from actors.settings import Settings

# Settling gets at least this long, however short the check's `wait` is.
MIN_SETTLE_TIMEOUT = 2.0
# A server logs a request's traceback after it has answered. After a failed request the wait is longer.
LOG_TIMEOUT, LOG_TIMEOUT_AFTER_FAILURE = 0.5, 2.0
# An idle server may still throw from a timer. Its log is read until this long after its last answer.
LATE_ERROR = 0.075
# A probe without steps that fails while the service reloads is repeated.
MAX_PROBES = 3
# The notes on errors of other paths.
MAX_OTHER_PATHS = 2


@dataclass(eq=False)
class _Part:
    """One service in a check."""

    monitor: Monitor
    # False for a service that counts only as far as a page uses it.
    required: bool
    settled: Settled = field(default_factory=Settled)
    # The path that is checked, and the last visit to it. Only a service that was asked about has them.
    path: str = ""
    visit: Visit | None = None
    faults: list[Fault] = field(default_factory=list)
    unverified: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    @property
    def service(self) -> Service:
        return self.monitor.service

    @property
    def is_down(self) -> bool:
        return not self.service.alive or self.service.answering is False

    @property
    def since(self) -> float:
        """Output that is older than this is about code that no longer runs."""
        monitor = self.monitor
        # A process that is being replaced may still print after its reloader has announced the reload.
        replaced = monitor.server.since if monitor.last_reload and not self.is_down else 0.0
        return max(self.settled.since, monitor.last_reload, monitor.started, replaced)


async def check(
    request: Check,
    snapshot: Snapshot,
    ask: AskFleet,
    events: Subscription,
    browser: Browser,
    settings: Settings,
) -> Listing:
    if request.browser_setting not in (None, os.environ.get(BROWSER_SETTING)):
        raise Refusal("check-not-here")
    deadline = time.time() + max(request.wait, MIN_SETTLE_TIMEOUT)
    scope = await scope_of(request, snapshot, ask)
    servers = [service for service in scope.others if service.kind == "spawned" and service.url]
    parts = [
        _Part(Monitor(await ask(Logs(service.id, lines=MAX_ASKED)), ask), service not in servers)
        for service in (*scope.targets, *scope.needed, *servers)
    ]
    run = _Run(request, scope, parts, browser, deadline)
    async with background() as tasks:
        tasks.start_soon(forward_events, events, [part.monitor for part in parts])
        await run.visit_all()
    for part in parts:
        run.judge(part, settings)
    # The service that serves pages comes first.
    targets = sorted(run.targets, key=_interest, reverse=True)
    verdict = run.verdict_on(targets, [part for part in parts if part not in targets])
    for part in targets:
        record_verdict(settings, part.service, verdict if len(targets) == 1 else run.verdict_on([part], []))
    services = tuple(run.public(part.service) for part in targets)
    return Listing(services, snapshot.problem, check=verdict)


class _Run:
    def __init__(
        self, request: Check, scope: Scope, parts: list[_Part], browser: Browser, deadline: float
    ) -> None:
        self.targets = parts[: len(scope.targets)]
        self._request = request
        self._scope = scope
        self._parts = parts
        self._browser = browser
        self._deadline = deadline
        self._given_path = chosen_path(request.path, scope.targets[0])
        self._hidden = FilledValues(request.steps, self._given_path).hidden_in
        earlier = remembered({service.id for service in (*scope.targets, *scope.needed, *scope.others)})
        self._hidden_in_log = FilledValues((*earlier, *request.steps), self._given_path).hidden_in
        remember(scope.targets[0].id, request.steps)
        self._visits: list[Visit] = []
        # How the earlier errors that fail this check can end, by cause, and notes on the others, by path.
        self._standing: dict[str, Problem] = {}
        self._elsewhere: dict[str, Problem] = {}

    async def visit_all(self) -> None:
        """One after the other, so that an error in a log can be traced to its visit."""
        await self._settle_all()
        for part in self.targets:
            monitor = part.monitor
            for _ in range(MAX_PROBES):
                serving_since = monitor.server.since
                part.path = self._given_path or path_of(part.service.url)
                part.visit = visit = await self._visit(part) if self._can_visit(part) else None
                if visit is None or not _has_failed(visit.found):
                    break
                is_new = abs(monitor.server.since - serving_since) > 0.05
                if not (is_new or monitor.last_reload > visit.began):
                    break
                if self._request.steps or time.time() > self._deadline:  # Steps change data.
                    part.notes.append(problem("reloaded-meanwhile"))
                    break
                await self._settle_all()

    async def _settle_all(self) -> None:
        async def settle_one(part: _Part) -> None:
            part.settled = await settle(part.monitor, self._deadline, self._request.limit, self._request.cwd)

        async with trio.open_nursery() as waits:
            for part in self._parts:
                waits.start_soon(settle_one, part)

    def _can_visit(self, part: _Part) -> bool:
        if part.settled.obstacle or part.settled.unverified or not part.service.answering:
            return False
        # Steps change data, so they are not done if they would have to be done again after a restart.
        is_stale = (other.settled.unverified and other.required for other in self._parts)
        return not (self._request.steps and any(is_stale))

    async def _visit(self, part: _Part) -> Visit:
        scope, began = self._scope, time.time()
        latest = {service.id: service for service in (*scope.others, *(p.service for p in self._parts))}
        siblings = [service for service in latest.values() if service.id != part.service.id]
        found = await probe(
            self._request, part.service, siblings, scope.foreign, self._browser, self._deadline
        )
        if self._speaks_no_http(part, found):
            found = Findings(found.browser)
        timeout = LOG_TIMEOUT_AFTER_FAILURE if _has_failed(found) else LOG_TIMEOUT
        async with trio.open_nursery() as waits:
            for other in self._parts:
                if other.service.kind == "spawned":
                    waits.start_soon(other.monitor.wait_idle, timeout, found.last_call + LATE_ERROR)
        path = self._hidden(_without_query(part.path))
        self._visits.append(Visit(part.service.id, path, began, time.time(), self._without_values(found)))
        return self._visits[-1]

    def _speaks_no_http(self, part: _Part, found: Findings) -> bool:
        """A database accepts the connection, but does not answer in HTTP, and nothing says that it should."""
        service, request = part.service, self._request
        if request.path or request.steps or service.path or service.ready.startswith("http:"):
            return False
        texts = [fault.text for fault in found.request_faults]
        reasons = [text.fields.get("reason") for text in texts if isinstance(text, Problem)]
        own_url = re.compile(rf"https?://\S+:{urlsplit(service.url).port}\b")
        return (
            problem("http-invalid") in reasons
            and not any(seen.status for seen in found.requests)
            and not any(own_url.search(text) for _, text in part.monitor.lines)
        )

    def _without_values(self, found: Findings) -> Findings:
        hidden = self._hidden
        return dataclasses.replace(
            found,
            request_faults=list(map(hidden, found.request_faults)),
            page_faults=list(map(hidden, found.page_faults)),
            symptoms=list(map(hidden, found.symptoms)),
            unverified=list(map(hidden, found.unverified)),
            notes=list(map(hidden, found.notes)),
            page=hidden(found.page),
            steps=list(map(hidden, found.steps)),
            requests=[dataclasses.replace(seen, path=hidden(seen.path)) for seen in found.requests],
        )

    def public(self, service: Service) -> Service:
        error, notes = self._hidden_in_log((service.error, service.notes))
        return replace(service, error=error, notes=notes, log=None, log_times=None, log_unfinished=False)

    def judge(self, part: _Part, settings: Settings) -> None:
        """Fills in what counts for one service, and stores the errors that stand."""
        service, settled, counts = part.service, part.settled, part.required or self._was_used(part)
        if settled.unverified:  # Whatever it has logged may be about older code.
            if counts or self._may_be_behind_a_page(part):
                part.unverified.append(settled.unverified)
            return
        if counts:
            part.faults += map(self._hidden_in_log, _state_faults(part))
            part.notes += settled.notes
        has_no_log = (settled.obstacle or service.status == "stopped") and not settled.since
        if service.phase == DONE or has_no_log:
            return
        record = standing.read_record(settings, service.id)
        errors = self._judge_errors(part, record, counts)
        read_until = max(record.read_until, part.monitor.lines[-1][0] if part.monitor.lines else 0)
        checked_at = time.time() if counts else record.checked_at
        standing.write_record(settings, service.id, Record(checked_at, read_until, errors))
        if counts:
            part.notes += _warnings_of(part, record.checked_at)

    def _judge_errors(self, part: _Part, record: Record, counts: bool) -> tuple[Error, ...]:
        """Returns the errors that stand after this check."""
        service, visits, edited = part.service, self._visits, part.settled.edited
        last_visits = [target.visit for target in self.targets if target.visit]
        began = min((visit.began for visit in last_visits), default=time.time())
        since = min(began, part.since)
        changed = max(max(other.since, other.settled.edited) for other in self._parts)
        lines = [
            (logged_at, text)
            for logged_at, text in part.monitor.lines_since(since)
            if not text.startswith(FROM_BROWSER + OLD_PAGE if logged_at > edited else FROM_BROWSER)
        ]
        logged = []
        for error in standing.logged_errors(service.id, service.dir, lines, record.read_until, visits):
            fault = self._hidden_in_log(error.fault)
            if error.visited and (refused := standing.refusal_behind(error, visits)):
                request, text = f"{refused.method} {refused.path}", str(fault.text).partition("\n")[0]
                part.notes.append(
                    problem("error-handled", request=request, status=refused.status or 0, error=text)
                )
            else:
                logged.append(replace(error, fault=fault))
        new = [error for error in logged if error.time >= began]
        earlier = [
            error
            for error in (*record.errors, *(error for error in logged if error.time < began))
            if error.time >= (max(since, edited) if error.fault.source == "browser" else since)
            and not standing.is_over(error, service.id, lines, visits, changed)
        ]
        in_page = list(standing.page_errors(part.visit, self._request.steps)) if part.visit else []
        part.faults += (error.fault for error in new)
        again = [*new, *in_page]
        self._judge_earlier(part, [old for old in earlier if not _is_repeated(old, again)], counts)
        if counts and part.is_down and lines and not (new or earlier):
            last_lines = described("\n".join(text for _, text in lines[-4:]), (), service.dir)
            part.faults.append(self._hidden_in_log(Fault("log", last_lines)))
        return standing.to_keep(earlier, again)

    def _judge_earlier(self, part: _Part, errors: list[Error], counts: bool) -> None:
        checked = {target.service.id: _without_query(target.path) for target in self.targets}
        is_down = counts and part.is_down
        for error in errors:
            if not (counts or error.visited in checked):
                continue
            path = standing.other_path(error, checked, path_given=bool(self._given_path))
            if not path or is_down:
                part.faults.append(replace(error.fault, step=0))
                if not is_down and part.service.url:
                    self._standing.setdefault(error.request or error.step or "", _how_it_ends(error))
            elif path not in self._elsewhere or not error.in_page:  # A traceback says more than a status.
                name = "" if part is self.targets[0] else part.service.name
                end, text = _how_it_ends(error), _named_fault(name, error.fault).text
                self._elsewhere[path] = problem("error-elsewhere", path=path, end=end, error=text)

    def _was_used(self, part: _Part) -> bool:
        """A service that is down may also be the reason why the page's own server has answered with 5xx."""
        requests = [seen for visit in self._visits for seen in visit.found.requests]
        if any(seen.service_id == part.service.id for seen in requests):
            return True
        has_crashed = part.is_down and part.service.status != "stopped"
        failed = any((seen.status or 0) >= 500 for seen in requests)
        return has_crashed and failed and self._may_be_behind_a_page(part)

    def _may_be_behind_a_page(self, part: _Part) -> bool:
        """A server may pass a page's requests on to another service, which the browser cannot see."""
        target = self.targets[0]
        is_page = target.visit and (target.visit.found.browser != "not-html" or self._request.steps)
        is_dependent = target.service.name in part.service.after
        return bool(is_page) and target.service.kind == "spawned" and not is_dependent

    def verdict_on(self, targets: Sequence[_Part], others: Sequence[_Part]) -> Verdict:
        main, request, parts = targets[0], self._request, (*targets, *others)
        unused = Findings("not-html" if request.browser and not self._browser.is_off else "off")
        found = main.visit.found if main.visit else unused
        has_stale = any(part.unverified for part in self._parts)
        page_faults = [fault for visit in self._visits for fault in visit.found.page_faults]
        causes: list[Fault] = []
        answers: list[Fault] = []
        symptoms: list[Fault] = []
        unverified: list[Problem] = []
        ends = [problem("error-stands", end=end) for end in self._standing.values()]
        notes = [*self._scope.notes, *ends[:1], *list(self._elsewhere.values())[-MAX_OTHER_PATHS:]]
        for part in parts:
            name = part.service.name if len(targets) > 1 or part is not main else ""
            seen = part.visit.found if part.visit else unused
            # A dev server may copy the page's errors to its log. The browser's own report is the better one.
            logged = [f for f in part.faults if f.source != "browser" or not is_known(f, page_faults)]
            # What a page gets from a service that runs older code shows no fault of the latest code.
            if not (has_stale and _depends_on_answers(seen)):
                logged[:0] = seen.page_faults
                answers += (_named_fault(name, fault) for fault in seen.request_faults)
                symptoms += (_named_fault(name, fault) for fault in seen.symptoms)
            causes += (_named_fault(name, fault) for fault in logged)
            unverified += (_named(name, doubt) for doubt in (*part.unverified, *seen.unverified))
            for note in (*part.notes, *seen.notes):
                # The text shows only the first few notes, and this one limits what the verdict means.
                notes.insert(0 if note.code == "page-not-run" else len(notes), _named(name, note))
        causes.sort(key=lambda fault: fault.source != "process")
        errors = distinct([*causes, *answers, *([] if causes else symptoms)])
        if not (errors or unverified):
            unverified += filter(None, (self._not_visited(part) for part in targets))
        if request.screenshot and not found.screenshot:
            notes.insert(0, problem("no-screenshot"))
        return Verdict(
            ok=not (errors or unverified),
            verdict="failed" if errors else "unverified" if unverified else "ok",
            status=found.status,
            path=main.path,
            redirected_to=_redirect_of(main.visit),
            browser=found.browser,
            errors=errors,
            unverified=self._hidden(tuple(unverified)),
            notes=self._hidden(tuple(notes)),
            page=found.page,
            steps=tuple(found.steps),
            screenshot=found.screenshot,
            others=tuple(map(_summary, targets[1:])),
        )

    def _not_visited(self, part: _Part) -> Problem | None:
        """No fault and no doubt is still no `ok`, unless all that was asked for has been done."""
        service, request = part.service, self._request
        if part.visit:
            found = part.visit.found
            if request.path and found.status in (301, 302, 303, 307, 308) and found.browser != "used":
                return problem("redirect-foreign")
            done, asked = sum(step.ok for step in found.steps), len(request.steps)
            return problem("steps-not-done", done=done, asked=asked) if done < asked else None
        if service.url and service.phase != DONE:
            return service.error or problem("check-not-reached", name=service.name)
        return problem("check-no-url", name=service.name) if request.path or request.steps else None


def _state_faults(part: _Part) -> Iterator[Fault]:
    service = part.service
    if service.folder_gone:
        yield Fault("process", problem("check-folder-gone", dir=service.dir))
    if service.phase == DONE:
        return
    if part.settled.obstacle or service.status == "stopped":
        yield Fault("process", part.settled.obstacle or problem("check-stopped", name=service.name))
    elif part.is_down:
        exited = service.error or problem("check-exited")
        yield Fault("process", problem("check-silent") if service.alive else exited)


def _warnings_of(part: _Part, last_check: float) -> Iterator[Problem]:
    """These are not faults, because the code that has failed may be older than the last edit."""
    monitor = part.monitor
    lines = monitor.lines_since(max(last_check, part.settled.edited))
    if any(text.startswith(f"{FROM_BROWSER}{OLD_PAGE}Uncaught ") for _, text in lines):
        yield problem("old-tab-error")
    if monitor.service.restarts and monitor.started > last_check:
        yield problem("crashed-since-check", restarts=monitor.service.restarts)


def _is_repeated(old: Error, errors: Sequence[Error]) -> bool:
    return any(error.fault.text == old.fault.text for error in errors)


def _how_it_ends(error: Error) -> Problem:
    if error.request or error.step:
        return problem("until-success", cause=error.request or error.step or "")
    return problem("until-edit")


def _without_query(path: str) -> str:
    return re.split("[?#]", path)[0]


def _has_failed(found: Findings) -> bool:
    return bool(found.request_faults or found.page_faults or found.symptoms)


def _depends_on_answers(found: Findings) -> bool:
    failed = any(seen.status is None or seen.status >= 400 for seen in found.requests)
    return failed or not all(step.ok for step in found.steps)


def _interest(part: _Part) -> tuple[bool, ...]:
    found = part.visit.found if part.visit else Findings("off")
    return found.status not in (None, 404), bool(found.page), bool(found.status), bool(part.service.url)


def _redirect_of(visit: Visit | None) -> str:
    """The path at which the redirects of the first request have ended, if there were any."""
    requests = visit.found.requests if visit else []
    if not requests or requests[0].step or requests[0].status not in range(300, 400):
        return ""
    return next((seen.path for seen in requests if seen.status not in range(300, 400)), "")


def _summary(part: _Part) -> OtherService:
    found = part.visit.found if part.visit else Findings("off")
    return OtherService(part.service.name, part.path, found.status, ran_page=found.browser == "used")


def _named(name: str, detail: Problem) -> Problem:
    return problem("of-service", name=name, detail=detail) if name else detail


def _named_fault(name: str, fault: Fault) -> Fault:
    if isinstance(fault.text, str):
        return replace(fault, text=f"{name}: {fault.text}") if name else fault
    return replace(fault, text=_named(name, fault.text))
