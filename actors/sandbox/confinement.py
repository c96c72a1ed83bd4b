"""Putting a command into DSH's sandbox. A command that has a policy runs inside it or not at all.

The sandbox is entered through a launcher, such as `bwrap`, which itself runs outside. So nothing of the
service may reach the launcher: not its variables (`PATH`, `LD_PRELOAD`), and not its directory.
"""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from actors.host.messages import Host, HostMessage, HostRequest, NoHost
from actors.model.policy import Policy, confines
from actors.model.problem import Problem, problem
from actors.process.tree import Command
from actors.runtime.errors import Refusal
from actors.runtime.mailbox import LONG_TIMEOUT, Mailbox
from actors.sandbox.programs import NEUTRAL_DIRECTORY, find_program, not_found
from actors.sandbox.secrets import holds_secret, without_secrets

# With this option, bwrap kills the sandbox as soon as its first process ends. A server would get no time to
# stop, and a server that detaches would never run. The keeper ends the sandbox with the nursery anyway.
_ENDS_WITH_FIRST_PROCESS = "--die-with-parent"
# Variables are passed under names that the launcher ignores. As arguments they would show in `ps`.
_CARRIER = "DSH_NURSERY_CARRIED"
_WINDOWS_ENTRY = Path(__file__).with_name("windows_entry.py")
# If a denied write made a command fail, its message is among the last lines.
_LINES_SEARCHED = 30


class Wrapping(msgspec.Struct, frozen=True, rename="camel"):
    """The launcher's command line, and the lower-case texts that programs print when a write is denied."""

    argv: tuple[str, ...]
    denial_signatures: tuple[str, ...] = ()


class Confine(HostRequest[Wrapping], frozen=True):
    argv: tuple[str, ...]
    policy: Policy


@dataclass(frozen=True)
class Confined:
    command: Command
    policy: Policy | None = None
    denial_signatures: tuple[str, ...] = ()

    def hint(self, log: tuple[str, ...]) -> Problem | None:
        """A hint for a failure that the sandbox seems to have caused."""
        last_lines = "\n".join(log[-_LINES_SEARCHED:]).lower()
        if not self.policy or not any(signature in last_lines for signature in self.denial_signatures):
            return None
        return problem("sandbox-denied", policy=self.policy.summary)


def permitted_variables(
    directory: str, policy: Policy | None, host: Host | None, login: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables of the host and of the login shell that a command may have."""
    if host is None and policy is None:
        return dict(os.environ), login
    # A session can write DSH's `.env`, which must not affect an unconfined command of another project.
    in_dsh_project = host and host.cwd and Path(directory).is_relative_to(host.cwd)
    project = host.project_env if host and (in_dsh_project or confines(policy)) else {}
    return without_secrets({**project, **os.environ}), without_secrets(login)


async def confine(command: Command, policy: Policy | None, host: Mailbox[HostMessage]) -> Confined:
    if policy is None or not policy.confines:
        return Confined(command)
    # A session that may write around the workspace could have replaced it with a link to a forbidden folder.
    if (now := policy.pinned()) != policy:
        raise Refusal("workspace-moved", root=policy.workspace_root, target=now.workspace_root)
    outside = without_secrets(os.environ)
    entry, carried = (_windows_entry if sys.platform == "win32" else _posix_entry)(command, outside)
    try:
        # A plugin can block DSH for a long time. Meanwhile the service is `starting`, and can be stopped.
        wrapping = await host.ask(Confine(entry, policy), within=LONG_TIMEOUT)
    except NoHost:
        raise Refusal("sandbox-needs-dsh", mode=policy.mode) from None
    except Refusal as refusal:
        raise Refusal("sandbox-unavailable", mode=policy.mode, detail=refusal.problem) from None
    launcher = [word for word in wrapping.argv[: -len(entry)] if word != _ENDS_WITH_FIRST_PROCESS]
    if not launcher or wrapping.argv[-len(entry) :] != entry:
        raise Refusal("no-launcher")
    argv = (_locate(launcher[0], policy), *launcher[1:], *entry)
    confined = Command(argv, NEUTRAL_DIRECTORY, outside | carried, command.grace)
    return Confined(confined, policy, wrapping.denial_signatures)


def _locate(launcher: str, policy: Policy) -> str:
    """Find the launcher. An absolute path is trusted, because DSH runs it for its own commands too."""
    if found := launcher if os.path.isabs(launcher) else find_program(launcher, also=policy):
        return found
    raise Refusal("launcher-missing", detail=not_found(launcher))


def _changes(command: Command, outside: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables to set and to unset inside the sandbox. Those that the launcher sets are left alone."""
    changed = {name: value for name, value in command.env.items() if outside.get(name) != value}
    return changed, sorted(outside.keys() - command.env.keys())


def _posix_entry(command: Command, outside: dict[str, str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The sandbox's first program, which sets the directory and the variables; and the carrier variables."""
    changed, dropped = _changes(command, outside)
    changed["PWD"] = command.env.get("PWD", command.cwd)
    carried = {f"{_CARRIER}_{number}": "=".join(pair) for number, pair in enumerate(changed.items())}
    unset = " ".join(f"-u {shlex.quote(name)}" for name in (*dropped, *carried, "OLDPWD"))
    # The arguments of `env` show in `ps`. But only `env` can set every name: the shell has some of its own.
    secret = {
        carrier
        for carrier, (name, value) in zip(carried, changed.items(), strict=True)
        if name.isascii() and name.isidentifier() and holds_secret({name: value})
    }
    export = "".join(f'export "${name}"; ' for name in carried if name in secret)
    assign = " ".join(f'"${name}"' for name in carried if name not in secret)
    script = (
        'cd "$0" 2>/dev/null || { printf "the sandbox hides %s\\n" "$0"; exit 1; }; '
        f'{export}exec /usr/bin/env {unset} -- {assign} "$@"'
    )
    return ("/bin/sh", "-c", script, command.cwd, *command.argv), carried


def _windows_entry(command: Command, outside: dict[str, str]) -> tuple[tuple[str, ...], dict[str, str]]:
    *shell, line = command.argv
    instructions = [f'{subprocess.list2cmdline(shell)} "{line}"', command.cwd, *_changes(command, outside)]
    return (sys.executable, "-I", "-S", str(_WINDOWS_ENTRY), _CARRIER), {_CARRIER: json.dumps(instructions)}
