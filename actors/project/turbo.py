"""What a turbo.json adds to a package's task: the tasks that come first, and the tasks that run beside it."""

from typing import Any, Literal

from actors.project.folder import Folder
from actors.project.formats import read_json
from actors.project.packages import Package

FILES = ("turbo.json", "turbo.jsonc")


def related(package: Package, script: str, key: Literal["dependsOn", "with"]) -> list[str]:
    """Tasks such as `build`, `^build` and `api#dev`. The package's own turbo.json overrides the root's."""
    own, shared = package.folder.parsed(_tasks), package.root.folder.parsed(_tasks)
    for task in (own.get(script), shared.get(f"{package.name}#{script}") or shared.get(script)):
        if isinstance(task, dict) and isinstance(listed := task.get(key), list):
            package.folder.survey.spend(len(listed))
            return [name for name in listed if isinstance(name, str)]
    return []


def scripts_run(root: Package, packages: list[Package], tasks: list[str]) -> list[tuple[Package, str]]:
    """The scripts that `turbo run` starts for `tasks` in `packages`, with those that `with` adds."""
    by_name = {member.name: member for member in root.members} | {"//": root}

    def scripts(task: str, among: list[Package]) -> list[tuple[Package, str]]:
        name, _, script = task.rpartition("#")
        owners = ([by_name[name]] if name in by_name else []) if name else among
        return [(owner, script) for owner in owners if script in owner.scripts]

    chosen: dict[tuple[Package, str], None] = {}
    waiting = [script for task in tasks for script in scripts(task, packages)]
    for package, script in waiting:
        if (package, script) not in chosen:
            chosen[package, script] = None
            waiting += (it for task in related(package, script, "with") for it in scripts(task, [package]))
    return list(chosen)


def _tasks(folder: Folder) -> dict[str, Any]:
    file = folder.first(*FILES)
    config = read_json(folder, file, comments=True) if file else {}
    tasks = config.get("tasks") or config.get("pipeline")
    return tasks if isinstance(tasks, dict) else {}
