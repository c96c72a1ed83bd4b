"""Which of the apps that were found make up the project. Each of the others is named, with its call."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from actors.model.problem import Problem, problem
from actors.project.commands import Run
from actors.project.folder import Folder, first_few
from actors.project.found import FoundService, SeveralFound, start_call, tool_call, with_calls
from actors.project.packages import Package
from actors.project.readme import Readme

# This many front ends side by side, none named after a role, are taken for themes or variants.
MIN_VARIANTS = 3

# An app in one of these folders is not the project's own.
NOT_APPS = frozenset(
    {"example", "examples", "sample", "samples", "test", "tests", "__tests__", "e2e", "fixtures", "testdata"}
    | {"template", "templates", "themes", "third_party", "coverage", "htmlcov", "tmp"}
    | {"docker", "deploy", "deployment", "deployments", "k8s", "kubernetes", "helm", "infra", "terraform"}
)
_DOCS_SERVERS = {"MkDocs", "Docusaurus", "VitePress", "Storybook"}
_ACCESSORY = re.compile(
    r"(?:.*[-_.])?(?:docs?|documentation|storybook|playground|extensions?|desktop|electron|mobile|emails?|cli"
    r"|sdk|mcp|scripts|tools|tooling|bench(?:marks?)?|evals?|contrib|cookbook)(?:[-_.]?(?:web)?site)?"
)
# These are the app's front end, unless it has another.
_SECOND_SITE = re.compile(r"(?:.*[-_.])?(?:website|landing|marketing|blog|demos?)(?:[-_.]?(?:page|site))?")
_ROLES = {
    *("web", "webapp", "webui", "www", "site", "frontend", "front", "client", "ui", "admin", "dashboard"),
    *("console", "panel", "portal", "backend", "back", "server", "api", "service", "services", "gateway"),
}
_TECHNOLOGIES = {
    *("react", "next", "nextjs", "vue", "nuxt", "angular", "svelte", "sveltekit", "solid", "astro", "remix"),
    *("vite", "webpack", "js", "ts", "javascript", "typescript", "node", "nodejs", "express", "nestjs"),
    *("python", "django", "flask", "fastapi", "go", "golang", "rust", "java", "ruby", "rails", "php"),
}


@dataclass(eq=False)
class Candidate:
    """An app of one folder, with its workers and watchers."""

    folder: Folder
    services: list[FoundService] = field(default_factory=list)
    # What the services run.
    runs: list[Run] = field(default_factory=list)
    # They are shown only if the app is chosen.
    notes: list[Problem] = field(default_factory=list)
    # Whether a script or a target gives it.
    is_declared: bool = False
    # If this is set, the folder has several apps and there are no services.
    question: Problem | None = None

    @property
    def is_at_top(self) -> bool:
        return self.folder is self.folder.survey.top

    @property
    def serves_pages(self) -> bool:
        return any(server.serves_pages for run in self.runs for server in run.servers())

    @property
    def is_javascript(self) -> bool:
        return all(run.main().is_javascript for run in self.runs)

    @property
    def is_docs(self) -> bool:
        servers = (run.main().framework for run in self.runs)
        return bool(self.runs) and all(server and server.name in _DOCS_SERVERS for server in servers)


def choose(candidates: list[Candidate]) -> list[Candidate]:
    """The apps to start. One with a `question` stands for apps among which the caller must choose."""
    chosen = _without_accessories(candidates)
    by_folder = defaultdict(list)
    for app in (app for app in chosen if app.services):
        by_folder[app.folder].append(app)
    chosen = [
        app
        for app in chosen
        if _is_a_part(app, [it for up in app.folder.upwards[1:] for it in by_folder[up]])
    ]
    if left_out := [app for app in candidates if app not in chosen and app.services]:
        note_left_out(problem("beside-the-app"), left_out)
    if chosen and all(is_accessory(app.folder) or _is_in(_SECOND_SITE, app.folder) for app in chosen):
        folders = first_few([app.folder.relative() for app in chosen])
        chosen[0].folder.survey.note(problem("only-accessories", folders=folders))
    for group in _alternatives(chosen):
        top = group[0].folder.survey.top
        entered = [app for app in group if Readme.at(top).enters(app.folder)]
        chosen = [app for app in chosen if app not in group or [app] == entered]
        if len(entered) == 1:
            note_left_out(problem("not-in-readme"), [app for app in group if app not in entered])
        else:
            parent = group[0].folder / ".."
            several = SeveralFound(parent, problem("alternative-apps"), calls_of(group))
            chosen.append(Candidate(parent, question=several.problem))
    return chosen


def calls_of(apps: list[Candidate]) -> dict[str, str]:
    """The call that starts each app alone. `dev` cannot choose among the apps of the top folder."""
    calls = {}
    for app in (app for app in apps if app.services):
        if app.is_at_top:
            calls[app.services[0].origin] = start_call(app.folder, app.services[0].cmd)
        else:
            calls[app.folder.relative()] = tool_call("dev", app.folder)
    return calls


def note_left_out(reason: Problem, apps: list[Candidate]) -> None:
    if calls := calls_of(apps):
        apps[0].folder.survey.note(with_calls(problem("left-out", reason=reason), calls))


def is_example(folder: Folder) -> bool:
    return not NOT_APPS.isdisjoint(folder.relative().lower().split("/"))


def is_accessory(folder: Folder) -> bool:
    return _is_in(_ACCESSORY, folder)


def _is_in(name: re.Pattern[str], folder: Folder) -> bool:
    return any(map(name.fullmatch, folder.relative().lower().split("/")))


def _without_accessories(apps: list[Candidate]) -> list[Candidate]:
    """Leave out docs, tools and the like, unless the project has nothing else."""

    main = [
        app
        for app in apps
        if (app.is_at_top and app.is_declared) or not (app.is_docs or is_accessory(app.folder))
    ]
    if any(app.serves_pages and not _is_in(_SECOND_SITE, app.folder) for app in main):
        main = [app for app in main if not _is_in(_SECOND_SITE, app.folder)]
    return main or apps


def _is_a_part(app: Candidate, outer: list[Candidate]) -> bool:
    """An app inside the folder of another needs a sign that the two belong together.

    `outer` has the apps around it, the nearest first.
    """
    top = app.folder.survey.top
    if not outer or not app.services:
        return True
    # The script of a workspace says which of its members run.
    if Package.at(app.folder).root.folder is top and app.is_javascript:
        started = (run.main().folder for other in outer if other.is_declared for run in other.runs)
        if any(folder is not top for folder in started):
            return False
    is_other_half = all(other.is_javascript != app.is_javascript for other in outer)
    has_role = bool(_ROLES & _words(outer[0].folder.path_to(app.folder)))
    return is_other_half or has_role or Readme.at(top).enters(app.folder)


def _alternatives(apps: list[Candidate]) -> list[list[Candidate]]:
    """Groups of apps that do the same job, such as `api-node` and `api-python`."""
    siblings: dict[tuple[Folder, bool], dict[Folder, Candidate]] = defaultdict(dict)
    for app in (app for app in apps if app.services and not app.is_at_top):
        siblings[app.folder / "..", app.serves_pages][app.folder] = app
    groups = []
    for (_, are_front_ends), by_folder in siblings.items():
        words = {app: _words(folder.name) for folder, app in by_folder.items()}
        shared = set.intersection(*words.values())
        variants = [app for app in words if not (words[app] - shared) & _ROLES]
        if are_front_ends and len(variants) >= MIN_VARIANTS:
            groups.append(variants)
            continue
        by_job = defaultdict(list)
        for app in (app for app in words if words[app] & _TECHNOLOGIES):
            by_job[frozenset(words[app] - _TECHNOLOGIES)].append(app)
        groups += (group for group in by_job.values() if len(group) > 1)
    return groups


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
