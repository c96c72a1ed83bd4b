"""Which services must run on the ports that the project's files name, and how they can move off those ports.

A service's usual port is the one that its author's command opens. If no file names that port, the service
keeps its assigned port. All of this blocks.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec.structs import replace

from actors.model.problem import Problem, problem
from actors.model.spec import Row
from actors.project.address_search import Found, Reader, Search
from actors.project.addresses import CONFIG_ENDINGS, ENDINGS, Mention
from actors.project.folder import Survey
from actors.project.found import FoundService
from actors.project.frameworks import SCRIPT
from actors.project.ports import config_of, uses_assigned_port
from actors.registry.rows import port_variable

# The places that a message names.
MAX_PLACES = 5
# A longer name of a service would make a clumsy example of a variable.
_MAX_STEM = 12

# A package with one of these has pages, and so starts after the API that it names.
_PAGE_LIBRARIES = frozenset(
    {"vite", "next", "nuxt", "astro", "webpack", "react", "vue", "svelte", "electron", "@angular/core"}
)
# The names under which a server keeps its own port. Other settings have the ports of its databases.
_SERVER_PORT = re.compile(r"(?:APP|API|BACKEND|SERVER|HTTP|WEB|LISTEN|FLASK|UVICORN)_PORT|BASE_URL")
# Databases, Supabase, Ollama and LM Studio.
_PORTS_OF_OTHER_PROGRAMS = frozenset({5432, 3306, 6379, 27017, 1433, 1521, 54321, 11434, 1234})
# Where a front end may read $PORT_<NAME>.
_CONFIGURED_TOOLS = ("vite", "next", "nuxt", "astro", "webpack", "vue")
_PROXY_SCRIPTS = ("src/setupProxy.js", "proxy.conf.js", "proxy.conf.mjs")
_GIVEN_PORT = re.compile(r"\$PORT\b|\$\{PORT\}")
# How to read a variable that has a default value, by a file's ending, and in a page by its framework.
_DEFAULT_FORMS = {
    ".py": 'os.environ.get("{name}", {value})',
    ".rb": 'ENV.fetch("{name}", {value})',
    ".php": 'env("{name}", {value})',
    ".exs": 'System.get_env("{name}", {value})',
    ".go": 'cmp.Or(os.Getenv("{name}"), {value})',
    ".properties": "${{{name}:…}}",
}
_PAGE_VARIABLES = {
    "Vite": "import.meta.env.VITE_",
    "React Router": "import.meta.env.VITE_",
    "Astro": "import.meta.env.PUBLIC_",
    "Next": "process.env.NEXT_PUBLIC_",
    "Create React App": "process.env.REACT_APP_",
    "Vue CLI": "process.env.VUE_APP_",
}

# The port at which the project's files may expect each service.
Ports = Mapping[Reader, int]


def with_usual_ports(survey: Survey, services: list[FoundService]) -> list[FoundService]:
    """Give each service that is named its `usual_port`, and start a front end after the API that it names."""
    if not any(service.cmd for service in services):
        return services
    search = Search(survey, services)
    found = dict(zip(search.readers, services, strict=True))
    ports = _own_ports(search, found)
    mentions = search.mentions(set(ports.values())) if ports else []
    if search.cut_short:
        survey.note(problem("address-search-cut"))
    calls = {reader: list[Reader]() for reader in found}
    for one in sorted(mentions, key=lambda one: one.mention.kind == "setting"):
        if (meant := _meant(one, ports)) and _is_reference(one, meant) and one.reader.spec.ready != "exit":
            if not found[meant].usual_port:
                found[meant] = replace(found[meant], usual_port=ports[meant], named_in=one.place)
            calls[one.reader].append(meant)
    usual = {reader: service.usual_port for reader, service in found.items() if service.usual_port}
    for reader, rival in _yielding(search, usual, mentions):
        calls[reader].append(rival)
    unnamed = (one for one, it in found.items() if it.cmd and not it.usual_port and it.own_port != 0)
    apis = [one.spec.name for one in unnamed if one.listens and not _has_pages(one)]
    front_ends = [one for one in found if _is_front_end(one) and all(map(_has_pages, calls[one]))]
    _note_unanswered_call(survey, search, ports, apis, front_ends)
    for reader in found:
        others = dict.fromkeys(other.spec.name for other in calls[reader] if other is not reader)
        found[reader] = _with_port_of_api(search, reader, replace(found[reader], calls=tuple(others)), ports)
    return _with_back_ends_first(found, calls)


def _own_ports(search: Search, services: Mapping[Reader, FoundService]) -> dict[Reader, int]:
    """A port that another service calls, and that a service's own files open, beats its command's default."""
    ports = {reader: service.usual_port or service.own_port or 0 for reader, service in services.items()}
    calls = [one for one in search.any_mentions if one.mention.kind != "listener"] if len(ports) > 1 else []
    called = {_meant(one, ports) for one in calls}
    unanswered = [one for one in calls if not _meant(one, ports)]
    for one in search.mentions({call.mention.port for call in unanswered}) if unanswered else ():
        reader, port, service = one.reader, one.mention.port, services[one.reader]
        is_open = reader.listens and not (reader in called or service.usual_port or service.own_port == 0)
        if is_open and _may_open(one, service):
            callers = (call.reader for call in unanswered if call.mention.port == port)
            if any(_has_pages(caller) != _has_pages(reader) for caller in callers):
                ports[reader] = port
                called.add(reader)
    return {reader: port for reader, port in ports.items() if port}


def _may_open(one: Found, service: FoundService) -> bool:
    """A framework's port is set beside its entry point. Other files have the ports of its databases."""
    if one.mention.kind != "listener" and not _SERVER_PORT.fullmatch(one.mention.variable):
        return False
    is_at_top = one.reader.home.relative(os.path.basename(one.file)) == one.file
    return bool(service.cmd) and (
        service.own_port is None or (is_at_top and not one.file.endswith(CONFIG_ENDINGS))
    )


def _note_unanswered_call(
    survey: Survey, search: Search, ports: Ports, apis: list[str], front_ends: list[Reader]
) -> None:
    """No file is known to name these APIs, and these front ends are known to call none. One may be a miss."""
    calls = [
        one
        for one in (search.any_mentions if apis and front_ends else ())
        if one.reader in front_ends and one.file and one.mention.kind in ("address", "proxy")
        if one.mention.port not in (*ports.values(), *_PORTS_OF_OTHER_PROGRAMS)
        if not one.mention.variable.startswith("PORT")
    ]
    if call := min(calls, key=lambda one: one.mention.kind != "proxy", default=None):
        survey.note(problem("port-unanswered", place=call.place, port=call.mention.port, names=apis))


def _meant(one: Found, ports: Ports) -> Reader | None:
    """The service that a mention is about.

    Of several with its port, that is the file's own service. Otherwise pages call an API, an API names the
    origin of pages, and hardly anything calls a docs site.
    """
    owners = [reader for reader, port in ports.items() if port == one.mention.port]
    if one.reader in owners and one.mention.kind != "proxy":
        if one.mention.kind == "listener" or not one.is_shared:
            return one.reader
        # Each reader of a shared file must take it to mean the same service.
        named = (owner for owner in owners if owner.spec.name.upper() in one.mention.variable.split("_"))
        return next(named, None) or next(it for it in owners if _has_pages(it) == _has_pages(one.reader))
    # A front end that proxies to its own default port means an API, which it expects to have started first.
    others = (other for other in owners if other is not one.reader)
    others = (other for other in others if not (one.reader in owners and _has_pages(other)))
    return min(
        others, key=lambda other: (_is_docs(other), _has_pages(other) == _has_pages(one.reader)), default=None
    )


def _is_reference(one: Found, meant: Reader) -> bool:
    """Whether a mention expects the service at its port. Otherwise the service opens its port there."""
    mention = one.mention
    if mention.kind == "listener" or mention.variable == port_variable(meant.spec.name):
        return False
    return mention.kind != "setting" or not (one.reader is meant or meant in one.sharers)


def _yielding(search: Search, usual: Ports, mentions: list[Found]) -> Iterator[tuple[Reader, Reader]]:
    """Of the services with one usual port, each that can move leaves the port to the first that cannot."""
    for port in set(usual.values()):
        rivals = [reader for reader in usual if usual[reader] == port]
        if len(rivals) > 1:
            about = {rival: [one for one in mentions if _meant(one, usual) is rival] for rival in rivals}
            fixed = [rival for rival in rivals if _obstacles(search, rival, about[rival])]
            keeper = (fixed or rivals)[0]
            yield from ((reader, keeper) for reader in rivals if reader not in fixed)


def _with_port_of_api(search: Search, reader: Reader, service: FoundService, ports: Ports) -> FoundService:
    """A front end's config may take $PORT for the API's port, because the two share a `.env` or a default."""
    if "PORT" in service.env or not _GIVEN_PORT.search(service.cmd) or not _has_pages(reader):
        return service
    if (mentions := search.composes_from_port_variable(reader)) is None:
        return service
    written = [one.mention for one in search.mentions(set(ports.values())) if one.reader is reader]
    numbers = {mention.port for mention in (*written, *mentions) if mention.variable == "PORT"}
    if not (api := next((one for one in ports if ports[one] in numbers and not _has_pages(one)), None)):
        return service
    return replace(
        service,
        cmd=_GIVEN_PORT.sub("$LOCALHOST_PORT", service.cmd),
        env=service.env | {"PORT": f"${port_variable(api.spec.name)}"},
        after=tuple(dict.fromkeys((*service.after, api.spec.name))),
    )


def _is_docs(reader: Reader) -> bool:
    return bool(reader.framework and ".md" in reader.framework.reload.files)


def _is_front_end(reader: Reader) -> bool:
    return reader.server.is_javascript and _has_pages(reader)


def _has_pages(reader: Reader) -> bool:
    if reader.framework:
        return reader.server.serves_pages
    dependencies = reader.package.dependencies if reader.package and not reader.server.sources() else ()
    return not _PAGE_LIBRARIES.isdisjoint(dependencies)


def _with_back_ends_first(
    services: Mapping[Reader, FoundService], calls: Mapping[Reader, list[Reader]]
) -> list[FoundService]:
    """A front end also starts after each service whose $PORT_<NAME> its config or its script reads."""
    after = {service.name: service.after for service in services.values()}
    servers = [reader for reader in services if reader.listens]
    for client in servers:
        home, name = client.home, client.spec.name
        scripts = [*filter(None, (config_of(home, tool) for tool in _CONFIGURED_TOOLS)), *_PROXY_SCRIPTS]
        texts = [*map(home.head, scripts if client.package else ())]
        texts += (run.line for run in client.run.walk() if run.script or run.task)
        words = set(re.findall(r"\bPORT_\w+", " ".join(texts)))
        for other in servers:
            is_api = other in calls[client] and _has_pages(client) and not _has_pages(other)
            is_needed = is_api or port_variable(other.spec.name) in words
            if is_needed and other is not client and other.spec.name not in after[name]:
                with suppress(CycleError):
                    TopologicalSorter(longer := after | {name: (*after[name], other.spec.name)}).prepare()
                    after = longer
    return [replace(service, after=after[service.name]) for service in services.values()]


class Obstacle(msgspec.Struct, frozen=True):
    """Where a port is written so that it cannot follow, and what to change in the first of those places."""

    places: list[str | Problem]
    change: Problem


class Move(msgspec.Struct, frozen=True):
    """What it takes for one service to run while some services are not on their usual ports."""

    # For the id of each of those services: the variables that name its usual port, with their values.
    variables: dict[str, dict[str, str]]
    # For the id of each of those services: why it must stay on its usual port.
    obstacles: dict[str, Obstacle]
    notes: list[Problem]


def plan_move(root: str, rows: Sequence[Row], starting: Row, moved: Sequence[Row], *, confined: bool) -> Move:
    """A service can move only if all services can follow. Its client needs only to follow by itself."""
    search = Search(Survey(root), rows, confined=confined)
    readers = {row.id: reader for row, reader in zip(rows, search.readers, strict=True)}
    usual = {reader: reader.spec.usual_port for reader in search.readers if reader.spec.usual_port}
    mentions, own = search.mentions(set(usual.values())), readers[starting.id]
    move = Move({}, {}, [problem("address-search-cut")] if search.cut_short else [])
    for row in moved:
        meant = readers[row.id]
        about = [one for one in mentions if _meant(one, usual) is meant]
        called = _called_directly(own, usual, mentions) if meant is own else set()
        harmless = [one for one in _fixed(meant, about) if _is_harmless(one, meant, called)]
        if harmless and meant is own:
            move.notes.append(problem("port-left-behind", port=row.usual_port, places=_places(harmless)))
        about = [one for one in about if one not in harmless]
        of_own = [one for one in about if one.reader is own]
        if obstacles := _obstacles(search, meant, about) if meant is own else _fixed(meant, of_own):
            move.obstacles[row.id] = _explain(obstacles, row)
        following = (one.mention for one in of_own if one.mention.variable not in ("", "PORT"))
        move.variables[row.id] = {mention.variable: mention.value for mention in following}
    return move


def _called_directly(client: Reader, ports: Ports, mentions: list[Found]) -> set[Reader | None]:
    """The other services that a service calls without a proxy."""
    direct = (one for one in mentions if one.reader is client and one.mention.kind in ("address", "setting"))
    return {_meant(one, ports) for one in direct} - {client}


def _is_harmless(one: Found, meant: Reader, called: set[Reader | None]) -> bool:
    """A page needs its origin to be allowed only by the services in `called`."""
    # A front end's list of other origins may be those that it calls.
    may_call = one.reader is not meant and _is_front_end(one.reader)
    return one.mention.kind == "link" or (
        one.mention.kind == "origin" and not may_call and one.reader not in called
    )


def _fixed(meant: Reader, about: list[Found]) -> list[Found]:
    return [one for one in about if _is_reference(one, meant) and not one.mention.variable]


def _obstacles(search: Search, meant: Reader, about: list[Found]) -> list[Found]:
    """The mentions that keep a service on its port: those of its clients, and those that open the port."""
    spec, framework, fixed = meant.spec, meant.framework, _fixed(meant, about)
    opening = [one for one in about if one.reader is meant and not _is_reference(one, meant)]
    if not uses_assigned_port(meant.server) or spec.env.get("PORT", "").isdecimal():
        written = [one for one in opening if not one.mention.variable]
        return fixed + (written or [Found(meant, "", Mention(0, 0, "listener"))])
    # A framework with a default port is known to take the port that it is given. A program may not.
    obeys = framework and framework.default_port and not framework.entry
    if obeys or "PORT" in spec.cmd or search.reads_port_variable(meant):
        return fixed
    return fixed if any(one.mention.variable not in ("", "PORT") for one in opening) else fixed + opening


def _explain(obstacles: list[Found], meant: Row) -> Obstacle:
    first, variable = obstacles[0], port_variable(meant.name)
    if first.mention.kind == "listener":
        change = problem("follow/listener", name=meant.name)
    elif first.in_command and first.mention.kind == "proxy":
        change = problem("follow/proxy", variable=variable, port=meant.usual_port)
    elif first.in_command:
        change = problem("follow/command", variable=variable)
    elif not first.file.endswith(ENDINGS):
        change = problem("follow/dotenv")
    elif form := _default_form(first):
        stem = variable.removeprefix("PORT_") if len(meant.name) <= _MAX_STEM else "APP"
        name = f"{stem}_{'PORT' if first.mention.kind == 'setting' else 'URL'}"
        change = problem("follow/default", example=form.format(name=name, value='"…"'))
    else:
        change = problem("follow/variable")
    # An app that only names itself may never call that address. Only a person can tell.
    is_own = all(one.reader.spec.name == meant.name and one.mention.kind == "address" for one in obstacles)
    if is_own:
        change = change.with_hints(problem("follow/opt-out"))
    return Obstacle(_places(obstacles), change)


def _places(mentions: list[Found]) -> list[str | Problem]:
    places = list(dict.fromkeys(one.place for one in mentions if one.file))
    commands = dict.fromkeys(one.reader.spec.name for one in mentions if not one.file)
    written: list[str | Problem] = [
        *places[:MAX_PLACES],
        *(problem("in-command", name=name) for name in commands),
    ]
    if len(places) > MAX_PLACES:
        written.append(problem("more-names", count=len(places) - MAX_PLACES))
    return written


def _default_form(one: Found) -> str | None:
    """How the file with this mention would read a variable that has a default value."""
    framework = one.reader.framework
    if not one.file.endswith((*SCRIPT, ".vue", ".svelte", ".astro")):
        return _DEFAULT_FORMS.get(os.path.splitext(one.file)[1])
    is_config = re.search(r"\.config\.|setupProxy|(?:^|/)build/", one.file)
    prefix = _PAGE_VARIABLES.get(framework.name) if framework and not is_config else None
    return (prefix or "process.env.") + "{name} ?? {value}"
