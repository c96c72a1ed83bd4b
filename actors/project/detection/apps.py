"""The search for a project's apps, in its own folder and two levels below. Each app gets a unique name."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from actors.model.problem import Problem, problem
from actors.project.commands import follow
from actors.project.detection import node
from actors.project.detection.others import other_services
from actors.project.folder import Folder, Survey, first_few
from actors.project.found import MAX_SERVICES, FoundService, SeveralFound, tool_call
from actors.project.jobs import share_a_job
from actors.project.packages import Package
from actors.registry.rows import MAX_NAME
from actors.runtime.errors import Refusal

# The number of folders is limited, because searching one costs about twenty calls of `stat`.
MAX_FOLDERS = 400
# Listing the first level ends after this much work, so that enough work is left to read what was found.
MAX_LISTING_WORK = 30_000

# An app in one of these folders is not the project's own.
_NOT_APPS = frozenset(
    {"example", "examples", "sample", "samples", "test", "tests", "__tests__", "e2e", "fixtures", "testdata"}
    | {"template", "templates", "themes", "third_party", "coverage", "htmlcov", "tmp"}
)
# These folders may be a static site, but hold no app.
_BUILT_SITES = frozenset({"dist", "build", "out", "_site"})


def folders_to_search(top: Folder) -> list[Folder]:
    """List the folders in which to look for apps, outer folders first."""
    first_level = list(_candidate_folders(top))
    sizes = {
        folder: len(folder.subfolder_names) for folder in first_level if top.survey.work <= MAX_LISTING_WORK
    }
    # A folder with hundreds of subfolders holds data, and must not use up the limit before `apps/web`.
    second_level = chain.from_iterable(map(_candidate_folders, sorted(sizes, key=sizes.__getitem__)))
    folders = list(islice(chain([top], first_level, second_level), MAX_FOLDERS + 1))
    if len(folders) > MAX_FOLDERS or len(sizes) < len(first_level):
        top.survey.note(problem("search-incomplete"))
    return folders[:MAX_FOLDERS]


def _candidate_folders(parent: Folder) -> Iterator[Folder]:
    for folder in islice(parent.subfolders(), MAX_FOLDERS):
        # A worktree inside its own checkout has the same apps again.
        if folder.name.lower() not in _NOT_APPS and "/worktrees/" not in folder.head(".git"):
            yield folder


def detect(survey: Survey, folders: list[Folder]) -> tuple[list[FoundService], list[Problem]]:
    """Return the services, and a problem for each folder that has several possible apps."""
    services: list[FoundService] = []
    ambiguities = []
    # The folders whose package.json is covered by the script or the workspace of an outer folder.
    covered: set[Folder] = set()
    for folder in (folder for folder in folders if _BUILT_SITES.isdisjoint(folder.relative().split("/"))):
        package = Package.at(folder)
        try:
            run = None if folder in covered else node.chosen_script(package)
            if run and node.is_understood(run):
                services += node.services_of(run)
                covered.update(part.folder for part in run.walk())
            elif run and not other_services(folder):
                # An unknown script may start anything, including the apps in other folders.
                return _with_unique_names(survey, node.services_of(run)), []
            elif folder not in covered:
                services += node.workspace_services(package)
            if apps := [app for app in other_services(folder) if not _is_started_by(survey, app, services)]:
                services += [*apps, *(() if folder in covered else node.asset_watcher(package))]
        except SeveralFound as several:
            ambiguities.append(several.problem)
        if package.members:
            covered.update(filter(folder.contains, folders))
        if len(services) > MAX_SERVICES:
            files = first_few([service.origin for service in services])
            call = tool_call("dev", survey.folder(services[-1].dir))
            raise Refusal("too-many-found", limit=MAX_SERVICES, files=files, call=call)
    distinct = {(service.dir, service.cmd): service for service in services}
    return _with_unique_names(survey, list(distinct.values())), ambiguities


def _is_started_by(survey: Survey, app: FoundService, services: list[FoundService]) -> bool:
    run, *others = (follow(survey.folder(service.dir), service.cmd) for service in (app, *services))
    return any(share_a_job(run, other) for other in others)


def _with_unique_names(survey: Survey, services: list[FoundService]) -> list[FoundService]:
    """Make names unique: use the folder's path or, for services in one folder, the framework."""
    names = Counter(tidy_name(service.name) for service in services)
    places = Counter((tidy_name(service.name), service.dir) for service in services)
    new_names: dict[str, str] = {}
    renamed: list[FoundService] = []
    for service in services:
        name, folder = tidy_name(service.name), survey.folder(service.dir)
        if places[name, service.dir] > 1:
            main = follow(folder, service.cmd).main()
            name = f"{name}-{main.framework.name.lower() if main.framework else main.argv[0]}"
        elif names[name] > 1 and folder is not survey.top:
            name = folder.relative() if name == folder.name else f"{folder.relative()}-{name}"
        name = tidy_name(name)
        if any(other.name == name for other in renamed):
            name = f"{name[: MAX_NAME - 3]}-{len(renamed) + 1}"
        # A task comes before the services that wait for it, so its new name is known by now.
        renamed.append(replace(service, name=name, after=tuple(new_names[task] for task in service.after)))
        new_names[service.name] = name
    return renamed


def tidy_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:MAX_NAME] or "service"
