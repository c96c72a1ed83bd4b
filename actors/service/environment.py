"""The environment of a command: the user's shell's, under the host's, under the service's own."""

import os
import re
from collections.abc import Mapping
from itertools import takewhile

from actors.process.tree import NOT_INHERITED
from actors.registry.rows import Row

_PORT_REFERENCE = re.compile(r"\$(PORT(?:_\w+)?)\b|\$\{(PORT(?:_\w+)?)\}", re.ASCII)
_OWN_PORT_OR_NUMBER = re.compile(r"(?:\$\{?(?:env:)?|%)(?:LOCALHOST_)?PORT\b|\b\d+\b")


def base_environment(inherited: Mapping[str, str], login: Mapping[str, str]) -> dict[str, str]:
    # Python holds back what it prints to a pipe.
    env = {"PYTHONUNBUFFERED": "1", **login, **inherited, "PATH": _search_path(inherited, login)}
    return {name: value for name, value in env.items() if name not in NOT_INHERITED}


def own_variables(row: Row, ports: Mapping[str, int], named_origin: str = "") -> dict[str, str]:
    """What wins over the service's `envFile` too. `ports` has the value of each `PORT_<NAME>`."""
    assigned = {name: str(port) for name, port in {**ports, "PORT": row.port}.items()}

    def filled(value: str) -> str:
        return _PORT_REFERENCE.sub(lambda it: assigned.get(it[1] or it[2], it[0]), value)

    env = {**assigned, "PWD": row.dir, "LOCALHOST_PORT": str(row.port), "LOCALHOST_NAME": row.name}
    env |= {"LOCALHOST_URL": f"{named_origin}/"} if named_origin else {}
    return env | {name: filled(value) for name, value in row.env.items()}


def ports_named(*texts: str) -> set[str]:
    """Each `PORT_<NAME>` that these refer to."""
    return {plain or braced for it in texts for plain, braced in _PORT_REFERENCE.findall(it)} - {"PORT"}


def passes_port_on(row: Row) -> bool:
    """Whether the command, or one of its variables, names the assigned port."""
    mentions = (it for text in (row.cmd, *row.env.values()) for it in _OWN_PORT_OR_NUMBER.findall(text))
    return any(it == str(row.port) or not it.isdigit() for it in mentions)


def _search_path(inherited: Mapping[str, str], login: Mapping[str, str]) -> str:
    """The terminal's folders in the terminal's order, and the host's own around them.

    What only the host has before the system's folders, such as an activated venv, stays in front. If the host
    came from the desktop, what the shell puts first goes before that too: nobody chose otherwise by hand.
    """
    host, terminal = (it["PATH"].split(os.pathsep) if it.get("PATH") else [] for it in (inherited, login))
    chosen = [it for it in takewhile(lambda it: it not in ("/usr/bin", "/bin"), host) if it not in terminal]
    from_desktop = inherited.get("TERM", "dumb") == "dumb"
    first = takewhile(lambda it: it not in host, terminal if from_desktop else ())
    return os.pathsep.join(dict.fromkeys([*first, *chosen, *terminal, *host])) or os.defpath
