"""Real apps, the cases to try on them, and the right verdict for each: `tests/fixtures/verdicts`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.client import Refused
from tests.support.git import git, with_worktree
from tests.support.network import fetch
from tests.support.npm import NEXT_OFFLINE, next_project, npm_project
from tests.support.processes import FIXTURES, require
from tests.support.waiting import until

APPS = FIXTURES / "verdicts"
VITE = "npm run dev -- --port $PORT --strictPort"
UVICORN = f"{sys.executable} -m uvicorn main:app --reload --port $PORT"
NODE = "exec node server.js"
COMMANDS = {
    "vite": VITE,
    "next": "npm run dev",
    "fastapi": UVICORN,
    "django": f"{sys.executable} manage.py runserver $PORT",
    "mkdocs": f"{sys.executable} -m mkdocs serve --dev-addr 127.0.0.1:$PORT --livereload",
}
# Long enough for a first compile on a busy machine. A check returns as soon as it has its answer.
WAIT = 50
# Each server.js ends by itself after a minute, so it is restarted between two cases once it is this old.
RENEW_AFTER = 25
# The shop's password. No result may hold it.
PASSWORD = "green-sencha"
# What each verdict is called where it is not the right one.
WRONG_VERDICTS = {
    "ok": "false ok",
    "failed": "false alarm",
    "unverified": "needlessly unverified",
    "refused": "refused",
}


@dataclass(frozen=True)
class Case:
    name: str
    # The fault: in `file`, `works` is replaced with `broken`, or the file is moved to `move`.
    file: str = ""
    works: str = ""
    broken: str = ""
    move: str = ""
    # Or the fault is that this service is stopped. With neither, the app is checked as it is.
    stop: str = ""
    # The fault comes right after a restart.
    just_started: bool = False
    # The first check waits until the service has logged this text.
    logged: str = ""
    # This path is requested while the fault is there, and the fault is mended before any check.
    glimpse: str = ""
    # The server does not load this file again, so it is restarted after the mend.
    restart: bool = False

    # The arguments of the check. Without `browser`, the fault also shows when no browser is used.
    service: str = ""
    path: str = ""
    steps: list = field(default_factory=list)
    fresh: bool = False
    browser: bool = False
    wait: float = WAIT
    twice: bool = False

    # The verdicts that are right, and what the text must hold. `a|b` means either.
    right: list = field(default_factory=lambda: ["failed"])
    named: list = field(default_factory=list)
    # The right verdict once the fault is mended.
    mended: str = "ok"


def _read_cases(name, **defaults):
    groups = tomllib.loads((APPS / name).read_text())
    return {group: [Case(**defaults | fields) for fields in cases] for group, cases in groups.items()}


FAULTS = _read_cases("faults.toml")
_FURTHER = _read_cases("cases.toml", browser=True)
CASES = {group: FAULTS.get(group, []) + _FURTHER.get(group, []) for group in FAULTS | _FURTHER}


@dataclass(frozen=True)
class Trial:
    """One check, and what it should have said."""

    stage: str
    right: list
    named: list
    check: dict
    text: str
    seconds: float

    @property
    def outcome(self):
        verdict = self.check["verdict"]
        if verdict not in self.right:
            return WRONG_VERDICTS[verdict]
        named = all(any(word in self.text for word in words.split("|")) for words in self.named)
        return "right" if named and PASSWORD not in self.text and len(self.text) <= 2000 else "wrong text"

    def __str__(self):
        return f"{self.stage}: should be {' or '.join(self.right)}, naming {self.named}\n{self.text}"


class App:
    """The services of one group of cases, running in a world's project."""

    def __init__(self, world, group):
        require("chromium")
        self.directory = world.project
        # The cluster is made first, so that it is removed after the nursery has ended.
        self._postgres = _postgres_command(world) if group == "postgres" else ""
        self.client = world.client(NEXT_OFFLINE)
        self._group = group
        self._ports = {"free_port": world.ports[-1]}
        self._short_lived = []
        self._started = time.monotonic()
        (world.project / "index.html").unlink()
        if group in ("vite", "middleware"):
            npm_project("verdicts/vite", world.project)
        if group == "next":
            next_project(world.project)
        shutil.copytree(APPS / group.removesuffix("-without-git"), world.project, dirs_exist_ok=True)
        self.service = self._start(world, group)

    def _start(self, world, group):
        match group:
            case "static":
                return self._register("shop", kind="static")
            case "shop":
                npm_project("verdicts/shop/web", world.project / "web", sources=False)
                (world.project / ".gitignore").write_text("node_modules\n__pycache__\n")
                for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
                    git(world.project, *arguments)
                self._register("api", "api", cmd=UVICORN)
                return self._register("web", "web", cmd=f"VITE_API_PORT=$PORT_API {VITE}")
            case "node":
                (world.project / ".gitignore").write_text(".env\n")
                git(world.project, "init")  # The files are new: Git neither tracks nor ignores them.
                return self._register("api", "api", cmd=NODE)
            case "node-without-git":
                return self._register("api", "api", cmd=NODE)
            case "pages":
                other = self._register("feature", with_worktree(world.project), cmd=NODE)
                self._ports["other_port"] = other["port"]
                return self._register("shop", cmd=NODE)
            case "middleware":
                return self._register("shop", cmd=NODE, env={"HMR_PORT": str(world.ports[-1])})
            case "postgres":
                self._register("db", cmd=self._postgres)
                return self._register("shop", kind="static", after=["db"])
            case _:
                return self._register("shop", cmd=COMMANDS[group])

    def _register(self, name, folder="", **fields):
        self._started = time.monotonic()
        service = self._call("register", name=name, dir=str(self.directory / folder), **fields)
        service = service["value"]["services"][0]
        if fields.get("cmd") == NODE:
            self._short_lived.append(service["id"])
        if service["status"] != "running":
            until(lambda: self.client.show(name)["status"] == "running")
        return service

    def _call(self, action, **arguments):
        return self.client.submit_tool("serve", action=action, **{"wait": WAIT} | arguments).result(3 * WAIT)

    def edit(self, case, *, broken):
        file = self.directory / case.file
        if case.move:
            moved = self.directory / case.move
            os.rename(*((file, moved) if broken else (moved, file)))
        else:
            old, new = (case.works, case.broken) if broken else (case.broken, case.works)
            assert file.read_text().count(old) == 1, case
            file.write_text(file.read_text().replace(old, new))

    def check(self, path="", **arguments):
        """The verdict, and its text."""
        result = self._call("check", path=path, **arguments)
        return result["value"]["check"], result["text"]

    def run(self, case, *, browser=True):
        """Check at once after the fault is written, and at once after it is mended. Returns the trials."""
        if time.monotonic() - self._started > RENEW_AFTER:
            self._started = time.monotonic()
            for key in self._short_lived:
                self._call("restart", id=key)
        named = [words.replace("{line}", self._edited_line(case)) for words in case.named]
        given = {"id": case.service, "steps": case.steps, "fresh": case.fresh, "wait": case.wait}
        arguments = {name: value for name, value in given.items() if value}

        def trial(stage, right, named):
            began = time.monotonic()
            path = case.path.format(**self._ports)
            try:
                check, text = self.check(path, browser=browser or case.browser, **arguments)
            except Refused as refusal:
                check, text = {"verdict": "refused"}, str(refusal)
            return Trial(stage, right, named, check, text, time.monotonic() - began)

        if case.glimpse:
            with self.fault(case):
                until(lambda: fetch(self.service["url"] + case.glimpse)[0] == 500)
            return [trial("mended", case.right, named)]
        with self.fault(case):
            trials = [trial("first check", case.right, named)]
            if case.twice:
                first = trials[0].check["verdict"]
                trials.append(trial("second check", [first] if first in case.right else case.right, named))
        if case.file or case.stop:
            trials.append(trial("mended", [case.mended], []))
        return trials

    def wrong_trials(self, *names):
        """Run the cases of these names, and describe each check that was not right."""
        cases = {case.name: case for case in CASES[self._group]}
        trials = [(name, trial) for name in names for trial in self.run(cases[name])]
        return "\n\n".join(f"{name}; {trial}" for name, trial in trials if trial.outcome != "right")

    @contextmanager
    def fault(self, case):
        if case.just_started:
            self._restart(case)
        if case.stop:
            self.client.serve("stop", id=case.stop)
        cursor = self.client.service("logs", id=case.service)["cursor"] if case.logged else None
        if case.file:
            self.edit(case, broken=True)
        if case.logged:
            self._call("logs", id=case.service, since=cursor, grep=case.logged)
        yield
        if case.file:
            self.edit(case, broken=False)
        if case.stop:
            self._call("start", id=case.stop)
        if case.restart:
            self._restart(case)

    def _restart(self, case):
        self._call("restart", id=case.service or self.service["id"])

    def _edited_line(self, case):
        if not case.works:
            return ""
        file = self.directory / case.file
        line = file.read_text().partition(case.works)[0].count("\n") + 1
        return f"{file.name}:{line}"


def postgres_programs():
    """Debian keeps them off PATH. None if PostgreSQL is not installed."""
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


def _postgres_command(world):
    """Makes an empty cluster. PostgreSQL refuses to run as root, so under root it belongs to `nobody`."""
    data = world.cleanup.enter_context(tempfile.TemporaryDirectory())
    user = []
    if os.getuid() == 0:
        shutil.chown(data, "nobody")
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    programs = postgres_programs()
    subprocess.run([*user, programs / "initdb", "--no-sync", data], cwd=data, check=True, capture_output=True)
    server = shlex.join([*user, str(programs / "postgres"), "-D", data, "-k", "", "-h", "127.0.0.1"])
    return f"exec {server} -p $PORT"
