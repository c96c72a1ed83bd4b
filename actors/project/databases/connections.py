"""Every connection to a database that a project makes in development.

A variable's value comes from the inherited environment, from a dotenv file, or from a default in the source.
If none of those has it, an example file and the Compose file say what the value is meant to be.
"""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from actors.project.databases.address import (
    COMPUTED,
    LIBPQ,
    Connection,
    Role,
    Setting,
    from_url,
    is_placeholder,
)
from actors.project.databases.compose import Compose
from actors.project.databases.frameworks import Expressions, django_databases, ecto_databases, rails_databases
from actors.project.databases.kinds import KINDS, POSTGRES, REDIS, SQLITE, UNKNOWN, Kind, kind_named
from actors.project.databases.sources import (
    FOR_PRODUCTION,
    MANIFESTS,
    Source,
    fixed_urls,
    parts_and_sources,
    path_in,
    reads,
)
from actors.project.databases.variables import EXAMPLES, INHERITED, Value, Variables, variables_of
from actors.project.folder import Folder

# A host that stands for a value which the user has yet to give.
UNSET = "(not set)"
# A host that stands for any container of the project.
CONTAINER = "db"
# A project with more is a collection of examples, of which we cannot tell what it uses.
MAX_CONNECTIONS = 300

# The names of a main database's URL. Any other variable counts only if its value is a database's URL.
_MAIN_URL = re.compile(
    r"(?:SQLALCHEMY_)?(?:DATABASE|DB|POSTGRES|POSTGRESQL|PG|MYSQL|MONGO|MONGODB|DIRECT)(?:_PRISMA|_DIRECT)?"
    r"_UR[LI](?:_NON_POOLING|_UNPOOLED)?"
)
_REDIS_URL = re.compile(r"REDIS_UR[LI]|CELERY_BROKER(?:_URL)?")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("HOST", "HOSTNAME", "SERVER"), "host"),
    **dict.fromkeys(("USER", "USERNAME"), "user"),
    **dict.fromkeys(("PASSWORD", "PASS", "PWD"), "password"),
    **dict.fromkeys(("NAME", "DB", "DATABASE"), "name"),
    **dict.fromkeys(("DIALECT", "ENGINE", "CONNECTION", "TYPE", "CLIENT", "DRIVER"), "kind"),
    "PORT": "port",
}
_SPLIT = re.compile(
    r"(?P<group>(?:\w+?_)??(?P<stem>POSTGRES|POSTGRESQL|PG|DB|DATABASE|SQL|MYSQL|REDIS|VALKEY|MONGO|MONGODB)"
    r"(?:(?<=REDIS)_\w+?)??)"  # An app may have several, such as REDIS_CACHE_HOST and REDIS_QUEUE_HOST.
    rf"_{{0,2}}(?P<role>{'|'.join(_ROLES)})"
)
_FOR_TESTS = re.compile(r"(?:^|_)(?:TEST|TESTING|E2E|CI)(?:_|$)")
# In Prisma's schema, and in the settings of Drizzle, Sequelize and Knex.
_DIALECT = re.compile(r"""\b(?:provider|dialect|client) *[:=] *["'](\w+)["']""")


def find_connections(
    top: Folder, dotenv: Mapping[str, str], inherited: Mapping[str, str]
) -> tuple[list[Connection], Compose]:
    folders, sources = parts_and_sources(top)
    variables = list(variables_of(folders, dotenv, inherited))
    compose = Compose(top, variables[0])
    in_use = (own for own in variables if not FOR_PRODUCTION.search(own.folder.relative()))
    parts = [_Part(own, sources, compose) for own in in_use]
    found = [connection for part in parts for connection in part.connections()]
    if len(found) > MAX_CONNECTIONS:
        return [Connection(UNKNOWN, top.path, found[-1].file, {"host": Setting(COMPUTED)})], compose
    # Beside a database that the app really uses, one in an example or a container is only an option.
    hints = {*EXAMPLES, *(container.file for container in compose.containers.values())}
    loaded = [one for one in found if os.path.basename(one.file) not in hints or not one.kind.has_schema]
    if any(connection.kind.has_schema for connection in loaded):
        found = [one for one in found if one in loaded or not one.variable("url")]
    found += _without_values(parts, found, compose)
    found += _only_in_compose(top, found, compose)
    return [_completed(connection, compose) for connection in found], compose


class _Part:
    """A folder with its own manifest or dotenv files, and the source files in it."""

    def __init__(self, variables: Variables, everywhere: Sequence[Source], compose: Compose) -> None:
        self.folder = folder = variables.folder
        self._variables = variables
        self._compose = compose
        self._in_production = variables.in_production
        used = [
            source for source in everywhere if self._in_production or not FOR_PRODUCTION.search(source.file)
        ]
        self._sources = [source for source in used if source.part is folder]
        self._inside = [source for source in used if folder.contains(source.part)]
        self._defaults: dict[str, Value] = {}
        for source in self._sources:
            for name, default in reads(source.text):
                if name not in self._defaults or not self._defaults[name].text:
                    self._defaults[name] = Value(default, source.file)
        if "sidekiq" in folder.head("Gemfile") and not self._defaults.get("REDIS_URL", ("",))[0]:
            self._defaults["REDIS_URL"] = Value("redis://localhost:6379/0", folder.relative("Gemfile"))
        # A part answers for the variables of its own files. Those of the folders above have their own part.
        files = {name: values[0].file for name, values in variables.written.items()}
        files = {name: value.file for name, value in variables.examples.items()} | files
        own = [
            name
            for name, file in files.items()
            if os.path.dirname(file).startswith((folder.relative(), ".."))
        ]
        names = dict.fromkeys([*(files if folder is folder.survey.top else own), *self._defaults])
        self.names = [name for name in names if self._is_used(name)]

    def connections(self) -> Iterator[Connection]:
        declared = list(self._declared())
        taken = {setting.variable for connection in declared for setting in connection.settings.values()}
        fixed = (self._with_libpq(connection, ["user", "password"]) for connection in self._fixed())
        found = [*declared, *self._from_urls(taken), *fixed]
        found += (split for split in self._split() if not (declared and split.kind.has_schema))
        # Laravel's example names Redis whether or not anything is set to use it.
        has_no_use = self.folder.has("artisan") and "redis" not in map(self._variables.text, self.names)
        used = (one for one in found if not (has_no_use and one.kind is REDIS))
        return map(self._as_loaded, map(self._with_example_host, used))

    def file_of(self, variable: str) -> str:
        written, example = self._variables.written.get(variable, ()), self._variables.examples.get(variable)
        values = filter(None, (self._value(variable), *written, example, self._defaults.get(variable)))
        return next((value.file for value in values), INHERITED)

    def is_unset(self, variable: str) -> bool:
        text = self._setting(variable).value
        return not text or (":" not in text and (is_placeholder(text) or self._is_example(variable)))

    @cached_property
    def likely_kind(self) -> Kind:
        """The main database's kind, where its address does not tell."""
        dialects = (kind_named(word) for source in self._inside for word in _DIALECT.findall(source.text))
        servers = (container.kind for container in self._compose.servers)
        only_driver = self._drivers if len(self._drivers) == 1 else []
        kinds = (*dialects, *only_driver, *servers)
        return next((kind for kind in kinds if kind.has_schema and kind is not UNKNOWN), UNKNOWN)

    @cached_property
    def _drivers(self) -> list[Kind]:
        manifests = "".join(map(self.folder.head, MANIFESTS))
        return [kind for kind in KINDS if re.search(kind.drivers, manifests)]

    @cached_property
    def _overrides_variables(self) -> bool:
        return any(source.overrides_variables for source in self._inside)

    def _is_used(self, variable: str) -> bool:
        return not _FOR_TESTS.search(variable) and (
            self._in_production or not FOR_PRODUCTION.search(variable)
        )

    def _is_example(self, variable: str) -> bool:
        example = self._variables.examples.get(variable)
        return example is not None and example.text == self._setting(variable).value

    def _value(self, variable: str) -> Value | None:
        values = (
            self._variables.get(variable),
            self._defaults.get(variable),
            self._variables.examples.get(variable),
            self._compose.value(variable),
        )
        return next((value for value in values if value and value.text), None)

    def _setting(self, variable: str, default: str = "") -> Setting:
        if default and not self._variables.get(variable):
            return Setting(default, variable, is_default=True)
        value = self._value(variable)
        return Setting(
            value.text if value else "", variable, bool(value) and value == self._defaults.get(variable)
        )

    def _from_urls(self, taken: set[str]) -> Iterator[Connection]:
        for name in self.names:
            if name not in taken and not self.is_unset(name):
                yield from self._from_url(self._setting(name), self.file_of(name))

    def _from_url(self, setting: Setting, file: str) -> Iterator[Connection]:
        variable = setting.variable
        connection = from_url(setting.value, variable, self.folder.path, file)
        is_main = _MAIN_URL.fullmatch(variable) is not None
        if setting.value.endswith("://") and not re.search("UR[LI]|BROKER", variable):
            return  # Only the start of a URL.
        if connection is None:
            if is_main and re.search(r"\.(?:db|sqlite3?)$", setting.value):
                yield Connection(SQLITE, self.folder.path, file, {"name": setting})
            elif is_main:  # Such as a value that is encrypted.
                yield Connection(UNKNOWN, self.folder.path, file, {"host": Setting(COMPUTED)})
        elif connection.kind is not SQLITE:
            if is_main or connection.kind is not UNKNOWN:
                yield connection
        elif is_main or not setting.value.startswith("file:"):
            yield connection
            # Not every tool prefers the same file, and we give no variable that would settle it.
            for other in self._variables.written.get(variable, ()):
                if (hidden := from_url(other.text, "", self.folder.path, other.file)) and (
                    hidden.kind is SQLITE or not hidden.on_loopback
                ):
                    yield hidden

    def _fixed(self) -> Iterator[Connection]:
        # Alembic's `env.py` usually puts the app's own URL in the place of that in `alembic.ini`.
        scripts = "".join(source.text for source in self._sources if source.file.endswith("env.py"))
        is_replaced = re.search(r"""set_main_option|\[.sqlalchemy\.url.\] =|create_\w*engine\(""", scripts)
        for source in self._sources:
            if not (
                source.file.endswith((".yml", ".json")) or (source.file.endswith(".ini") and is_replaced)
            ):
                urls = list(fixed_urls(source.text))
                defaults = {default for _, default in reads(source.text)} if urls else set()
                for url in urls:
                    is_other_file = url.startswith("file:") and not re.search("prisma|drizzle", source.file)
                    if url not in defaults and not is_other_file:
                        yield from filter(None, [from_url(url, "", self.folder.path, source.file)])

    def _split(self) -> Iterator[Connection]:
        """The connections with a variable for each part of the address, such as DB_HOST and DB_PORT."""
        groups: dict[tuple[str, str], dict[Role, Setting]] = {}
        for match in filter(None, map(_SPLIT.fullmatch, (name for name in self.names if len(name) < 80))):
            settings = groups.setdefault((match["group"], match["stem"]), {})
            settings.setdefault(_ROLES[match["role"]], self._setting(match[0]))
        for (group, stem), settings in groups.items():
            connection = Connection(UNKNOWN, self.folder.path, "", settings)
            by_port = (kind for kind in KINDS if str(kind.port) == connection["port"])
            kinds = (kind_named(stem), kind_named(connection["kind"]), *by_port)
            kind = next((kind for kind in kinds if kind is not UNKNOWN), None) or self.likely_kind
            # An example may name a kind for which the project has no driver.
            if (
                self._is_example(connection.variable("kind"))
                and self._drivers == [POSTGRES]
                and kind.has_schema
            ):
                kind, connection = POSTGRES, connection.with_values({"kind": "postgres"})
            evidence = connection.variable("kind" if kind is SQLITE else "host")
            has_address = evidence and (connection["host"] or kind is SQLITE or self._compose.server(kind))
            is_option = kind not in self._drivers and POSTGRES in self._drivers and kind.has_schema
            if is_option and evidence and not self._variables.get(evidence):
                continue
            if has_address and (kind is not UNKNOWN or not connection.on_loopback):
                # Some clients, such as Sequelize, have a default port of their own, and ignore PGPORT.
                roles: list[Role] = list(LIBPQ) if group == "PG" else ["user", "password"]
                yield self._with_libpq(replace(connection, kind=kind, file=self.file_of(evidence)), roles)

    def _declared(self) -> Iterator[Connection]:
        for source in self._sources:
            if source.file.endswith(".py") and "DATABASES" in source.text:
                for database in django_databases(source.text, self._variables.text):
                    yield from self._from_expressions(database, source.file)
            elif source.file.endswith("config/dev.exs"):
                for database in ecto_databases(source.text):
                    database["kind"] = repr(self.likely_kind.name)
                    yield from self._from_expressions(database, source.file)
            elif source.file.endswith("database.yml"):
                databases = list(
                    rails_databases(source.text, self._variables.text("RAILS_ENV") or "development")
                )
                if databases and self._variables.get("DATABASE_URL") and "url" not in databases[0]:
                    databases[0] = {"url": 'ENV["DATABASE_URL"]'}  # Rails prefers it to the file.
                for database in databases:
                    yield from self._from_expressions(database, source.file)

    def _from_expressions(self, database: Expressions, file: str) -> Iterator[Connection]:
        settings = {role: self._evaluated(role, expression) for role, expression in database.items()}
        if (url := settings.pop("url", Setting())).value == COMPUTED:
            settings["host"] = url
        elif url.value:
            yield from self._from_url(url, self.file_of(url.variable) if url.variable else file)
            return
        if kind := settings.pop("kind", None):
            connection = Connection(kind_named(kind.value), self.folder.path, file, settings)
            if connection.kind is SQLITE and connection["name"] in ("", COMPUTED):
                path = path_in(re.sub(r"""["'][A-Z_]+["']""", "", database.get("name", "")))
                connection = connection.with_values({"name": path or connection["name"]})
            elif COMPUTED in (
                connection["port"],
                connection["user"],
                connection["password"],
                connection["name"],
            ):
                connection = replace(connection, settings=settings | {"host": Setting(COMPUTED)})
            yield self._with_libpq(connection, list(LIBPQ))

    def _evaluated(self, role: Role, expression: str) -> Setting:
        if read := next(reads(expression), None):
            return (
                self._setting(*read)
                if read[1] or role != "name"
                else Setting(self._variables.text(read[0]), read[0])
            )
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return Setting(str(ast.literal_eval(expression) or ""))
        return Setting(COMPUTED)

    def _with_libpq(self, connection: Connection, roles: list[Role]) -> Connection:
        settings = dict(connection.settings)
        for role in roles if connection.kind is POSTGRES else ():
            if not connection[role]:
                settings[role] = Setting(
                    self._variables.text(LIBPQ[role]), connection.variable(role) or LIBPQ[role]
                )
        return replace(connection, settings=settings)

    def _with_example_host(self, connection: Connection) -> Connection:
        """An example cannot know the user's network, so its host without a domain is a container's name."""
        is_bare = re.fullmatch(r"[\w-]+", connection["host"]) and not is_placeholder(connection["host"])
        is_example = self._is_example(connection.variable("url") or connection.variable("host"))
        is_container = is_bare and is_example and not connection.on_loopback
        return connection.with_values({"host": CONTAINER}) if is_container else connection

    def _as_loaded(self, connection: Connection) -> Connection:
        """A loader that overrides the environment makes the values in the dotenv files fixed ones."""
        if not self._overrides_variables:
            return connection
        settings = {
            role: setting._replace(variable="") if setting.variable in self._variables.written else setting
            for role, setting in connection.settings.items()
        }
        return replace(connection, settings=settings)


def _without_values(parts: list[_Part], found: list[Connection], compose: Compose) -> list[Connection]:
    """The URLs that the project reads and nobody has set. Beside another database they are only an option."""
    known = {connection.variable("url") for connection in found}
    main = [connection for connection in found if connection.kind.has_schema]
    added = []
    for part in parts:
        for name in (name for name in part.names if name not in known and part.is_unset(name)):
            if _REDIS_URL.fullmatch(name) and compose.server(REDIS):
                added.append(_unset(REDIS, name, part.folder, part.file_of(name)))
            elif _MAIN_URL.fullmatch(name) and not main:
                named = kind_named(name.partition("_")[0])
                kind = part.likely_kind if named is UNKNOWN else named
                if kind not in (UNKNOWN, SQLITE):
                    added.append(_unset(kind, name, part.folder, part.file_of(name)))
            elif (
                _MAIN_URL.fullmatch(name) and "DIRECT" in name and main[0].kind is POSTGRES and main[0].scheme
            ):
                # Prisma migrates through this second URL of the same database.
                settings = main[0].settings.copy()
                settings["url"] = Setting("", name)
                added.append(replace(main[0], settings=settings))
    return added


def _only_in_compose(top: Folder, found: list[Connection], compose: Compose) -> Iterator[Connection]:
    """A project that uses another main database in development has its container for production."""
    has_schemas = {connection.kind.has_schema for connection in found}
    if re.search(SQLITE.drivers, "".join(map(top.head, MANIFESTS))):
        has_schemas.add(True)
    for kind in dict.fromkeys(container.kind for container in compose.servers):
        if kind.has_schema not in has_schemas and (container := compose.server(kind)):
            connection = _unset(kind, "DATABASE_URL" if kind.has_schema else "REDIS_URL", top, container.file)
            libpq = {role: Setting("", name) for role, name in LIBPQ.items()}
            libpq["name"] = Setting("", "PGDATABASE")
            settings = connection.settings | (libpq if kind is POSTGRES else {})
            yield replace(connection, settings=settings, is_guess=True).with_values({"host": UNSET})


def _unset(kind: Kind, variable: str, folder: Folder, file: str) -> Connection:
    settings: dict[Role, Setting] = {"url": Setting("", variable), "host": Setting(UNSET)}
    return Connection(kind, folder.path, file, settings, "postgresql" if kind is POSTGRES else kind.name)


def _completed(connection: Connection, compose: Compose) -> Connection:
    """Fill in what the project leaves open, from its Compose file if that has the server."""
    if connection.kind is SQLITE:
        return connection
    if is_placeholder(connection["host"]):
        connection = connection.with_values({"host": UNSET, "user": "", "password": "", "name": ""})
    container = compose.server(connection.kind)
    usual: dict[Role, str] = {"user": "postgres", "name": "app"} if connection.kind is POSTGRES else {}
    account = container.account if container else {}
    usual |= {role: value for role, value in account.items() if not is_placeholder(value)}
    blanks: dict[Role, str] = {}
    for role in ("user", "password", "name"):
        is_blank = connection[role] in ("", "null") or (
            role != "password" and is_placeholder(connection[role])
        )
        if is_blank and connection.can_set(role):
            blanks[role] = usual.get(role, "")
    return connection.with_values(blanks)
