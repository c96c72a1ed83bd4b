"""Who runs each of a project's databases, and the service and variables for those that we run. This blocks.

No password is in the result. The variables refer to it, and each start fills it in.
"""

import os
import re
import shlex
import socket
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from actors.model.builtin import (
    HOST,
    PREFIX,
    SHELL_FILE,
    data_folder,
    is_behind_link,
    is_builtin,
    password_reference,
)
from actors.model.problem import Problem, problem
from actors.model.protocols import TCP
from actors.project.databases.address import COMPUTED, Connection, from_url, is_loopback
from actors.project.databases.connections import UNSET, find_connections
from actors.project.databases.kinds import POSTGRES, SQLITE, Kind, installed_servers
from actors.project.databases.variables import INHERITED
from actors.project.folder import UNPRINTABLE, Folder, Survey
from actors.project.found import FoundService, tool_call
from actors.registry.projects import project_of
from actors.registry.rows import port_variable

# Windows takes two seconds to refuse a connection. Loopback accepts one within a millisecond.
CONNECT_TIMEOUT = 0.25
# More users or databases than this are not a project's settings.
MAX_NAMES = 20

# What containers call their database, also in Compose files that we do not read.
_CONTAINER_HOSTS = frozenset(
    {"db", "database", "postgres", "postgresql", "mysql", "mongo", "redis", "valkey", "host.docker.internal"}
)
# Inside a dev container those names lead to the user's own databases.
_DEV_CONTAINER = ("REMOTE_CONTAINERS", "CODESPACES", "DEVCONTAINER")

Whose = Literal[
    "ours",  # This worktree has its data.
    "new",  # `setup` would make it.
    "sqlite",  # A file inside the worktree.
    "main",  # It answers, and this is the main checkout, so it is used as it is.
    "shared",  # It answers, and this is a linked worktree. With a `service`, `setup` makes another.
    "foreign",
    "not-installed",
    "unsupported",  # It is of another kind, or its address is fixed where we cannot serve it.
]


class Database(msgspec.Struct, frozen=True):
    kind: str
    whose: Whose
    # The host and port, or the file, that the project names; and the project's file that names it.
    address: str
    file: str
    note: Problem | None = None
    # Why a migration must not run, even after `setup`.
    obstacle: Problem | None = None
    service: FoundService | None = None
    variables: dict[str, str] = {}
    # The variables for each part of the project that names a database of this kind itself, by its folder.
    variables_in: dict[str, dict[str, str]] = {}
    # The folder of the service's data.
    data: str = ""
    # The ports of this machine at which the project expects the server that the service stands in for.
    ports: tuple[int, ...] = ()

    def variables_for(self, directory: str) -> dict[str, str]:
        around = [folder for folder in self.variables_in if Path(directory).is_relative_to(folder)]
        return self.variables_in[max(around, key=len)] if around else self.variables


class Known(NamedTuple):
    """What the project's settings cannot show."""

    # The programs that the project's services run, such as `redis-server`.
    programs: Collection[str] = ()
    starts_containers: bool = False
    # For each kind: the `ports` of its database at the time when setup made it.
    made_for: Mapping[str, Collection[int]] = {}


def find_databases(
    top: Folder,
    dotenv: Mapping[str, str] = {},
    environment: Mapping[str, str] = os.environ,
    known: Known | None = None,
) -> list[Database]:
    """`dotenv` has the source of each dotenv file that is yet to be made. Commands inherit `environment`."""
    found: dict[tuple[str, Whose, str, bool], Database] = {}
    for database in _Project(top.path, dotenv, environment, known or Known()).databases():
        found.setdefault((database.kind, database.whose, database.address, not database.service), database)
    return list(found.values())


def with_databases(services: Sequence[FoundService], databases: Iterable[Database]) -> list[FoundService]:
    """Put the databases' services first, and make every command depend on them."""
    result = list(services)
    for database in reversed(list(databases)):
        if (server := database.service) is None:
            continue
        declared = next((service for service in result if service.name == server.name), None)
        if declared and not is_builtin(declared.cmd):  # The project runs a server of its own.
            continue
        needs = declared.after if declared else ()
        for number, service in enumerate(result):
            if service.cmd and not is_builtin(service.cmd) and service.name not in needs:
                after = tuple(dict.fromkeys((server.name, *service.after)))
                env = _joined(service.env, database.variables_for(service.dir))
                result[number] = replace(service, after=after, env=env)
        if not declared:
            result.insert(0, server)
    return result


def with_after_hint(note: Problem, databases: Iterable[Database]) -> Problem:
    """For a note that offers another program of the app, such as its queue worker."""
    names = [database.service.name for database in databases if database.service]
    is_offer = note.code == "app-offered" and names
    return note.with_hints(problem("database/add-after", names=names)) if is_offer else note


def migration_obstacle(databases: Sequence[Database]) -> Problem | None:
    """None if a migration can reach only databases that we make, and SQLite files inside the worktree."""
    return next(filter(None, (database.obstacle for database in databases if database.kind != "redis")), None)


def expected_by(project: str, kind: Kind, environment: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The password that the project gives its local server, if any, and the variables that lead there."""
    found = _Project(project, {}, environment, Known())
    served = found.served(kind)
    # A password that is fixed in the source wins, because the others can follow it.
    passwords = (
        connection["password"] for connection in sorted(served, key=lambda one: one.can_set("password"))
    )
    return next(filter(None, passwords), ""), _variables(served, password_reference(kind.name))


class _Project:
    def __init__(
        self, directory: str, dotenv: Mapping[str, str], environment: Mapping[str, str], known: Known
    ) -> None:
        self._top = Survey(directory).top
        self._known = known
        self._environment = environment
        self._connections, self._compose = find_connections(self._top, dotenv, environment)
        self._worktree = project_of(directory).directory
        self._is_linked = Survey(self._worktree).top.is_linked_worktree

    def databases(self) -> Iterator[Database]:
        for kind in dict.fromkeys(connection.kind for connection in self._connections):
            if served := self.served(kind):
                yield self._for_served(kind, served)
            for connection in self._connections:
                if connection.kind is not kind or connection in served:
                    continue
                if kind is SQLITE:
                    yield self._file(connection)
                elif self._is_local(connection):
                    yield self._answering([connection]) or self._unsupported(connection)
                else:
                    yield _foreign(connection, connection.address)

    def served(self, kind: Kind) -> list[Connection]:
        """The connections that a server of ours could take.

        Only the main checkout's may take a fixed port. Otherwise the first worktree to start would have it,
        and the main checkout would use that worktree's data.
        """
        return [
            connection
            for connection in self._connections
            if connection.kind is kind and kind.programs and self._is_local(connection)
            if connection.is_movable or (connection.reaches_our_host and not self._is_linked)
        ]

    def _is_local(self, connection: Connection) -> bool:
        """Whether its server is meant to run on this machine."""
        host = connection["host"]
        if connection.names_a_service and port_variable(connection.kind.name) not in connection["port"]:
            return False  # The project runs that server as a service of its own.
        if self._starts_its_own(connection.kind):
            return False
        if host in _CONTAINER_HOSTS or host in self._compose.containers:
            return not any(map(self._environment.get, _DEV_CONTAINER))
        return connection.on_loopback or host == UNSET

    def _starts_its_own(self, kind: Kind) -> bool:
        """Such a server has the user's data, though it does not answer yet. Worktrees share a container."""
        has_container = self._known.starts_containers and self._compose.server(kind) and not self._is_linked
        return bool(has_container) or any(program in self._known.programs for program in kind.programs)

    def _for_served(self, kind: Kind, connections: list[Connection]) -> Database:
        first, data = connections[0], data_folder(self._top.path, kind.name)
        address = self._local_address(first)
        if os.path.isdir(data) and not is_behind_link(self._top.path, kind.name):
            last_port = self._last_port(data)
            others = [connection for connection in connections if self._port(connection) != last_port]
            if chosen := self._answering(self._named_since(kind, others)):
                return chosen
            database = Database(kind.name, "ours", address, first.file)
            if not self._is_linked and (unused := self._answering(others)):
                note = problem("database/unused", kind=kind.label, address=unused.address, dir=data)
                database = replace(database, note=note)
        elif (answering := self._answering(connections)) and not self._is_linked:
            return self._with_offer(answering, kind, connections)
        elif not installed_servers(kind, self._environment):
            missing = problem("database/not-installed", kind=kind.label, file=first.file)
            missing = self._with_compose(missing, kind)
            if answering:
                return replace(answering, note=answering.note and answering.note.with_hints(missing))
            return Database(
                kind.name, "not-installed", address, first.file, missing, _not_ours(first, address)
            )
        elif answering and answering.note:
            database = replace(answering, note=answering.note.with_hints(problem("database/setup-separates")))
        else:
            note = problem("database/new", kind=kind.label, file=first.file)
            if self._port(first) and not self._is_linked:  # The user's own server may only be stopped.
                note = problem("database/silent", kind=kind.label, file=first.file, address=address)
                note = self._with_compose(note, kind)
            database = Database(kind.name, "new", address, first.file, note)
        ports = tuple(sorted({self._port(connection) for connection in connections}))
        return replace(self._with_server(database, kind, connections), data=str(data), ports=ports)

    def _last_port(self, data: Path) -> int:
        """Our own server's port. The project may name it too, and that is no other server."""
        found = re.search(r"(?m)\bPORT_[A-Z]+=(\d{1,5})$", (self._top / str(data.parent)).head(SHELL_FILE))
        return int(found[1]) if found else -1

    def _named_since(self, kind: Kind, connections: list[Connection]) -> list[Connection]:
        """The connections that the project's files have pointed at another server since setup made ours."""
        ports = self._known.made_for.get(kind.name)
        return [
            one for one in connections if ports and self._port(one) not in ports and one.file != INHERITED
        ]

    def _with_offer(self, main: Database, kind: Kind, connections: list[Connection]) -> Database:
        """The server that answers may be another project's, or the one that the system's package starts."""
        server = self._with_server(main, kind, connections).service
        can_run = bool(installed_servers(kind, self._environment))
        if not (main.obstacle and server) or server.usual_port or not can_run:
            return main
        call = tool_call("register", self._top, name=server.name, cmd=server.cmd, ready=server.ready)
        return replace(main, obstacle=main.obstacle.with_hints(problem("database/own-instead", call=call)))

    def _with_server(self, database: Database, kind: Kind, connections: list[Connection]) -> Database:
        fixed = [connection for connection in connections if not connection.is_movable]
        guesses = [connection for connection in connections if connection.is_guess]
        # An app whose variables we do not know probably has the container's port in its source.
        pinned = [one for one in (fixed if self._is_linked else fixed + guesses) if self._port(one)]
        port = self._port(pinned[0]) if pinned else 0
        # An app that has no way to give a password could not use a Redis that demands one.
        unable = (one for one in connections if one in pinned or not one.can_set("password"))
        is_open = kind is not POSTGRES and any(not connection["password"] for connection in unable)
        words = [PREFIX + kind.name, *_options("user", (connection["user"] for connection in connections))]
        if kind is POSTGRES:
            words += _options("database", (connection["name"] for connection in connections))
        words += [f"--port={port}"] if fixed else []
        words += ["--no-password"] if is_open else []
        service = FoundService(
            name=kind.name,
            dir=self._top.path,
            cmd=shlex.join(words),
            ready=TCP,
            origin=database.file,
            usual_port=port,
        )
        obstacles = [_not_ours(one, one.address) for one in fixed if self._port(one) != port or not port]
        obstacles += (problem("database/only-in-compose", kind=kind.label, file=one.file) for one in guesses)
        password = "" if is_open else password_reference(kind.name)
        return replace(
            database,
            service=service,
            variables=_variables(connections, password),
            variables_in=dict(self._variables_of_parts(connections, password)),
            obstacle=next(iter(obstacles), None),
        )

    def _variables_of_parts(
        self, served: list[Connection], password: str
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """A part gets the variables of the others too, except those by which it names another database."""
        for folder in {connection.folder for connection in self._connections}:
            own = [connection for connection in self._connections if connection.folder == folder]
            others = (one for one in own if one not in served)
            taken = {setting.variable for other in others for setting in other.settings.values()}
            variables = _variables(sorted(served, key=lambda one: one.folder != folder), password)
            yield folder, {name: value for name, value in variables.items() if name not in taken}

    def _port(self, connection: Connection) -> int:
        """The port of this machine at which the project expects the server, or 0."""
        if connection.names_a_service:
            return 0
        container = self._compose.server(connection.kind)
        return connection.port if connection.on_loopback else container.port if container else 0

    def _local_address(self, connection: Connection) -> str:
        port = self._port(connection) or connection.kind.port
        return _shown(connection.address) if connection.on_loopback else f"localhost:{port}"

    def _answering(self, connections: list[Connection]) -> Database | None:
        ports = {self._port(connection): connection for connection in reversed(connections)}
        for port, connection in list(ports.items())[-MAX_NAMES:]:
            if port and _answers(connection, port):
                address = self._local_address(connection)
                kind, obstacle = connection.kind, _not_ours(connection, address)
                if not self._is_linked:
                    return Database(kind.name, "main", address, connection.file, obstacle=obstacle)
                note = problem("database/shared", kind=kind.label, address=address)
                if kind.programs and not connection.is_movable:
                    note = note.with_hints(problem("database/make-movable", file=connection.file))
                return Database(kind.name, "shared", address, connection.file, note, obstacle)
        return None

    def _unsupported(self, connection: Connection) -> Database:
        kind, file = connection.kind, connection.file
        address = f"localhost:{kind.port}" if connection["host"] == UNSET else _shown(connection.address)
        if kind.programs:
            note = problem("database/fixed", kind=kind.label, address=address)
            note = note.with_hints(problem("database/make-movable", file=file))
        else:
            note = problem("database/other-kind", kind=kind.label, address=address, file=file)
        obstacle = _not_ours(connection, address)
        return Database(kind.name, "unsupported", address, file, self._with_compose(note, kind), obstacle)

    def _with_compose(self, note: Problem, kind: Kind) -> Problem:
        container = self._compose.server(kind)
        return note.with_hints(problem("database/compose", cmd=container.up)) if container else note

    def _file(self, connection: Connection) -> Database:
        name = connection["name"].replace("\0", "")
        # Prisma and Flask resolve a relative path from a subfolder.
        bases = (os.path.join(connection.folder, base) for base in ("", "prisma", "instance"))
        places = [os.path.realpath(os.path.join(base, os.path.expanduser(name))) for base in bases]
        outside = [place for place in places if not Path(place).is_relative_to(self._worktree)]
        if outside or name == COMPUTED:
            return _foreign(connection, outside[0] if outside else name)
        return Database(SQLITE.name, "sqlite", _shown(name), connection.file)


def _variables(connections: Sequence[Connection], password: str) -> dict[str, str]:
    """Where two connections have the same variable, the first wins."""
    variables: dict[str, str] = {}
    for connection in connections:
        port = f"${{{port_variable(connection.kind.name)}}}"
        for name, value in connection.pointed_at(port, password).items():
            variables.setdefault(name, value)
    return variables


def _joined(own: dict[str, str], ours: dict[str, str]) -> dict[str, str]:
    """Ours replace a service's own variables, unless those lead to another host, or to another service."""
    for name in own.keys() & ours.keys():
        url = from_url(own[name], name, "", "")
        host = url["host"] if url else own[name] if ours[name] == HOST else ""
        if "PORT_" in own[name] or not (is_loopback(host) or "." not in host):
            return own
    return own | ours


def _options(option: str, names: Iterable[str]) -> list[str]:
    usable = (name for name in dict.fromkeys(names) if name and not UNPRINTABLE.search(name))
    return [f"--{option}={name}" for name in usable][:MAX_NAMES]


def _foreign(connection: Connection, address: str) -> Database:
    obstacle = _not_ours(connection, _shown(address))
    return Database(connection.kind.name, "foreign", _shown(address), connection.file, obstacle=obstacle)


def _not_ours(connection: Connection, address: str) -> Problem:
    if address == COMPUTED:
        return problem("database/computed", file=connection.file)
    return problem("database/not-ours", kind=connection.kind.label, address=address, file=connection.file)


def _shown(address: str) -> str:
    return UNPRINTABLE.sub("?", address)[:300]


def _answers(connection: Connection, port: int) -> bool:
    """Only loopback is tried, by number, so that no name is looked up."""
    host = connection["host"]
    folders = [host] if host.startswith("/") else [] if host else ["/var/run/postgresql", "/tmp"]
    if connection.kind is POSTGRES and any(os.path.exists(f"{folder}/.s.PGSQL.{port}") for folder in folders):
        return True
    is_number = connection.on_loopback and host.replace(".", "").isdigit()
    for address in [host] if is_number else [HOST, "::1"]:
        with suppress(OSError), socket.create_connection((address, port), CONNECT_TIMEOUT):
            return True
    return False
