"""Applying a caller's patch to a row, and the rules that every row must meet."""

import os
import random
import re
import string

import msgspec
from msgspec.structs import replace

from actors.model.policy import narrowed
from actors.model.problem import problem
from actors.model.spec import FIELDS, Kind, Patch, Row
from actors.runtime.clock import epoch_ms
from actors.runtime.errors import Refusal
from actors.sandbox.secrets import unmasked

MAX_NAME = 60
# Each name is looked up and started at every start. The largest projects need a few dozen names.
MAX_AFTER = 100
# No system lets a command have more variables.
MAX_VARIABLES = 10_000

READY = re.compile(r"port|tcp|start|exit|log:\s*\S.*|http:/(?!/).*")


def normalized(patch: Patch) -> Patch:
    """Convert a patch to the stored form. Call this only once, because a blank is taken as not given."""
    path, ready = (patch.path or "").strip(), (patch.ready or "").strip()
    cmd = None if patch.kind == "static" else (patch.cmd or "").strip() or None
    return replace(
        patch,
        kind="spawned" if cmd else patch.kind,
        dir=absolute(patch.dir) if patch.dir else None,
        cmd=cmd,
        name=tidy_name(patch.name or "")[:MAX_NAME] or None,
        entry=patch.entry or None,
        path="" if path == "/" else path or None,
        session_id=patch.session_id or None,
        wake_on=patch.wake_on and patch.wake_on.strip(),
        ready="" if ready == "port" else ready or None,
        sandbox=patch.sandbox.pinned() if patch.sandbox else None,
    )


def new_row(patch: Patch) -> Row:
    if not patch.dir:
        raise Refusal("dir-required")
    now = epoch_ms()
    blank = Row(id=_new_id(now), name=default_name(patch.dir), dir=patch.dir, created_at=now)
    return patched(blank, patch, declares=True)


def patched(row: Row, patch: Patch, *, declares: bool = False) -> Row:
    """An edit changes only the variables that it names, and never widens the sandbox.

    A patch that `declares` the whole service replaces both the variables and the sandbox.
    """
    given = patch.given()
    if patch.sandbox and row.sandbox and not row.sandbox.covers(patch.sandbox):
        if declares:  # Variables can run code, so those set in a sandbox must not be used outside it.
            row = replace(row, env={}, env_file="")
        else:
            given["sandbox"] = narrowed(row.sandbox, patch.sandbox)
    if patch.env is not None:
        merged = {**row.env, **patch.env} if patch.env and not declares else patch.env
        given["env"] = unmasked({name: value for name, value in merged.items() if value is not None}, row.env)
    row = replace(row, **given)
    if row.kind == "spawned":
        return row
    # A static site runs nothing. But the services in its `after` run, and an edit can make it a command.
    needs_policy = row.after or row.env or row.env_file
    return replace(row, cmd="", ready="", sandbox=row.sandbox if needs_policy else None)


def identity(service: Row | Patch) -> tuple[Kind, str, str]:
    """The key that is unique among the rows that `register` writes. Rows of `dev` may differ only by name."""
    kind = service.kind or "spawned"
    return kind, service.dir or "", (service.cmd or "") if kind == "spawned" else ""


def tidy_name(name: str) -> str:
    return " ".join(name.split())


def default_name(directory: str) -> str:
    return os.path.basename(directory)[:MAX_NAME] or "service"


def port_variable(name: str) -> str:
    """The variable in which a command finds the port of the service with this name."""
    return f"PORT_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"


def absolute(directory: str) -> str:
    if "\0" in directory:
        raise Refusal("nul-in-field", field="dir")
    try:
        return os.path.abspath(os.path.expanduser(directory))
    except FileNotFoundError:
        raise Refusal("cwd-deleted", dir=directory) from None


def check_well_formed(row: Row) -> None:
    for key, count, limit in (("after", len(row.after), MAX_AFTER), ("env", len(row.env), MAX_VARIABLES)):
        if count > limit:
            raise Refusal("too-many-entries", field=key, count=count, limit=limit)
    try:
        msgspec.json.encode(row)
    except UnicodeEncodeError as error:
        raise Refusal("invalid-unicode", text=ascii(error.object)) from None
    if not 0 <= row.usual_port <= 65535:
        raise Refusal("usual-port-invalid", key="usualPort")
    if row.path and not row.path.startswith("/"):
        raise Refusal("path-relative")
    if ".." in row.path:
        raise Refusal("path-climbs")
    if row.ready and not READY.fullmatch(row.ready):
        raise Refusal("ready-invalid", ready=repr(row.ready))
    for field in FIELDS.values():
        if field.type is str and "\0" in getattr(row, field.name):
            raise Refusal("nul-in-field", field=field.key)
    for name, value in row.env.items():
        if not name or "=" in name or "\0" in name + value:
            raise Refusal("variable-invalid", name=repr(name))


def check_runnable(row: Row) -> None:
    if row.kind == "spawned" and not row.cmd:
        raise Refusal("cmd-required")
    if os.path.isfile(row.dir):
        folder, file = os.path.split(row.dir)
        if row.kind == "static":
            raise Refusal("dir-is-file", file=row.dir, advice=problem("give-entry", dir=folder, entry=file))
        raise Refusal("dir-is-file", file=row.dir, advice=problem("give-dir", dir=folder))
    if not os.path.isdir(row.dir):
        raise Refusal("dir-missing", dir=row.dir)


def _new_id(now: int) -> str:
    digits = string.digits + string.ascii_lowercase
    stamp = ""
    while now:
        now, digit = divmod(now, 36)
        stamp = digits[digit] + stamp
    return f"svc-{stamp}{''.join(random.SystemRandom().choices(digits, k=4))}"
