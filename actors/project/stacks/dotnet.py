"""ASP.NET Core, and Aspire's app hosts."""

import re
from typing import Any

from actors.model.problem import problem
from actors.project.folder import Folder
from actors.project.formats import read_json
from actors.project.frameworks import Framework, Reload
from actors.project.stacks.listening import port_in
from actors.project.stacks.stack import App, Stack, only_one

# The limit on the projects of one solution.
MAX_PROJECTS = 200

_PROJECTS = (".csproj", ".fsproj")
_LAUNCH_SETTINGS = "Properties/launchSettings.json"
_LISTED_PROJECT = re.compile(r'"([^"\n]{1,300})[\\/][^"\n\\/]{1,200}\.[cf]sproj"')
_WEB = re.compile(r'"Microsoft\.NET\.Sdk\.(?:Web|BlazorWebAssembly)"')
_APP_HOST = re.compile(r'"Aspire\.AppHost\.Sdk|<IsAspireHost>true')
_NOT_AN_APP = re.compile(r"(?i)(?:^|[/.])(?:tests?|samples?|examples?|templates?)(?:/|$)|[a-z]Tests(?:/|$)")

_RELOAD = Reload(
    "new process",
    (".cs", ".fs", ".cshtml", ".razor", ".resx", *_PROJECTS),
    built_from=r"^(?!(?:.*/)?(?:bin|obj)/)",
)
# The launch profile overrides ASPNETCORE_URLS, and this argument overrides the launch profile.
_PORT: dict[str, Any] = {"port": "--urls http://localhost:$PORT", "port_flags": ("--urls",)}

_FRAMEWORKS = (
    Framework(
        "dotnet watch",
        ("dotnet watch",),
        5000,
        _RELOAD,
        unless=("test", "build"),
        env={"DOTNET_WATCH_SUPPRESS_LAUNCH_BROWSER": "1", "DOTNET_WATCH_RESTART_ON_RUDE_EDIT": "1"},
        **_PORT,
    ),
    Framework("dotnet run", ("dotnet run",), 5000, _RELOAD, own_program=True, **_PORT),
)


def _find(folder: Folder) -> list[App]:
    top = folder.survey.top
    if any(_solution_projects(outer) for outer in folder.upwards[1:] if top.contains(outer)):
        return []  # The search of the solution has covered this project.
    places = _solution_projects(folder) or (
        [folder] if folder.first("Program.cs", "Program.fs", "AppHost.cs") else []
    )
    projects = {
        place: file
        for place in places
        for file in place.files
        if file.endswith(_PROJECTS) and not _NOT_AN_APP.search(place.relative())
    }
    hosts = {place: file for place, file in projects.items() if _APP_HOST.search(place.head(file))}
    if hosts:
        apps = {place.relative(): _app_host(place, file) for place, file in hosts.items()}
    else:
        web = {place: file for place, file in projects.items() if _WEB.search(place.head(file))}
        # A Blazor client is served by the project that refers to it.
        referred = "".join(
            re.findall(r"<ProjectReference [^<>]*", "".join(map(Folder.head, web, web.values())))
        )
        apps = {
            place.relative(): _web_app(place, file)
            for place, file in web.items()
            if not re.search(rf'[\\/"]{re.escape(file)}"', referred)
        }
    return only_one(problem("dotnet-apps"), apps)


def _solution_projects(folder: Folder) -> list[Folder]:
    # Listing every folder would be costly, and a solution's name is not known.
    if folder is not folder.survey.top and not folder.first("src", "global.json", "Directory.Build.props"):
        return []
    solutions = "".join(folder.head(file) for file in folder.files if file.endswith((".sln", ".slnx")))
    paths = dict.fromkeys(path.replace("\\", "/") for path in _LISTED_PROJECT.findall(solutions))
    beside = [folder] if solutions and any(file.endswith(_PROJECTS) for file in folder.files) else []
    return [*beside, *(folder / path for path in list(paths)[:MAX_PROJECTS])]


def _web_app(folder: Folder, file: str) -> App:
    urls = _profile_urls(folder)
    if secure := port_in(urls, r"https://[^;]*:(\d+)"):
        folder.survey.note(problem("https-left-out", file=folder.relative(_LAUNCH_SETTINGS), port=secure))
    # Nothing shows when `dotnet watch` has applied an edit. Without hot reload, it leaves the old app up.
    return App(folder, "dotnet run", file, own_port=port_in(urls, r"http://[^;]*:(\d+)"))


def _app_host(folder: Folder, file: str) -> App:
    """The host starts the other projects, and its launch profile fixes several ports."""
    folder.survey.note(problem("aspire-host", name=folder.name))
    port = port_in(_profile_urls(folder), r"://[^;]*:(\d+)")
    source = folder.head("Program.cs") + folder.head("AppHost.cs")
    paths = re.findall(
        r'\.Add(?:Npm|Node|Vite|JavaScript|Python|Uvicorn)App\([^,()]*, ?@?"([^"\n]*)"', source
    )
    started = tuple(folder / path.replace("\\", "/") for path in paths)
    return App(folder, "dotnet run", file, own_port=port, keeps_port=True, starts=started)


def _profile_urls(folder: Folder) -> str:
    """`dotnet run` uses the first profile that runs the project itself."""
    settings = read_json(folder, _LAUNCH_SETTINGS, comments=True) if folder.has(_LAUNCH_SETTINGS) else {}
    profiles = settings.get("profiles")
    for profile in profiles.values() if isinstance(profiles, dict) else ():
        if isinstance(profile, dict) and profile.get("commandName") == "Project":
            return str(profile.get("applicationUrl", ""))[:500]
    return ""


STACK = Stack(
    name=".NET",
    manifests=("Program.cs", "Program.fs"),
    frameworks=_FRAMEWORKS,
    find=_find,
    toolchain={"dotnet": "the .NET SDK"},
)
