"""The targets of a Makefile, justfile, Taskfile, composer.json or deno.json, each as one shell line.

Only the plain part of each language is read. Where a target uses more, its line still shows which programs
it starts, but only its runner can run it.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from actors.project import shell
from actors.project.folder import MAX_HEAD, Folder
from actors.project.formats import read_json, read_yaml
from actors.runtime.errors import Refusal

# A variable may be defined by other variables, to this depth.
MAX_EXPANSIONS = 8

# Without these programs a recipe does the same. The nursery ends what `trap 'kill 0' EXIT` would end.
_DECORATION = {"echo", "printf", "clear", "trap"}

_NAME = r"[A-Za-z_][\w./-]*+"
_MAKE_VARIABLE = re.compile(rf"(?:export +|override +)?({_NAME}) *+([?:+!]{{0,2}})= *(.*)")
_MAKE_RULE = re.compile(rf"((?:{_NAME} *+)++)::?(?!=)([^;#=]*+)(?:;(.*)|#.*)?")
_MAKE_REFERENCE = re.compile(r"\$\$|\$[({](\w+)[)}]")
# These lines change the environment or the shell of a recipe. So does a variable for one target.
_MAKE_SETTING = re.compile(r"(?m)^ *+(?:export|-?include|\.EXPORT_ALL|\.ONESHELL|[\w-]++ *+:[^=\n#]++=)")
_JUST_VARIABLE = re.compile(rf"(?:export +)?({_NAME}) *+:= *+(.*)")
_JUST_RULE = re.compile(rf"""@?({_NAME})((?:"[^"]*+"|'[^']*+'|[^:"'])*+):(?!=)([^#]*+).*""")
_JUST_PARAMETER = re.compile(r"""(\*?)(\w++)(?:=("[^"]*+"|'[^']*+'))?""")
_JUST_SETTING = re.compile(
    r"(?m)^(?:set +(?:dotenv|export|work)|export |import |\[(?:work|script|no-cd|env))"
)
_JUST_SYSTEMS = {"linux", "macos", "unix", "windows", "openbsd", "freebsd"}
_TEMPLATE = re.compile(r"\{\{ *+\.?(\w++) *+\}\}")


class Task(NamedTuple):
    # It is empty for a line that we have changed, which no runner knows.
    runner: str
    file: str
    name: str
    # Its prerequisites and its commands.
    line: str
    # Whether the line is not all that the runner would do.
    needs_runner: bool

    @property
    def call(self) -> str:
        return _call(self.runner, self.name) if self.runner else self.line


class _Recipe(NamedTuple):
    prerequisites: Sequence[str]
    commands: Sequence[str]
    needs_runner: bool


# A file's targets. A recipe is only expanded when it is asked for.
_Recipes = dict[str, Callable[[], _Recipe]]


def task_in(folder: Folder, runner: str, name: str) -> Task | None:
    file, recipes = folder.parsed(_task_files).get(runner, ("", {}))
    if name not in recipes:
        return None
    prerequisites, commands, needs_runner = recipes[name]()
    folder.survey.spend(len(prerequisites) + len(commands) + sum(map(len, commands)) // 8)
    calls = [_call(runner, other) for other in prerequisites if other in recipes]
    lines = list(filter(None, (shell.without_steps(line, _is_decoration) for line in [*calls, *commands])))
    # Each command has a shell of its own.
    *before, last = lines or [""]
    before = [f"({line})" if re.search(r"[;&|]|^cd ", line) else line for line in before]
    last = f"({last})" if before and re.search(r";|\|\||(?<![&>])&(?![&>])", last) else last
    # Make and just have a POSIX shell on Windows too.
    needs_runner |= shell.WINDOWS and runner != "composer"
    return Task(runner, file, name, " && ".join([*before, last]), needs_runner)


def runners_in(folder: Folder) -> list[str]:
    return list(folder.parsed(_task_files))


def _call(runner: str, name: str) -> str:
    return f"{_RUNNERS[runner].call} {shell.quote(name)}"


def _is_decoration(text: str) -> bool:
    return ">" not in text and all(step[0].text in _DECORATION for step in shell.steps(text))


def _task_files(folder: Folder) -> dict[str, tuple[str, _Recipes]]:
    files = {}
    for name, runner in _RUNNERS.items():
        if file := folder.first(*runner.files):
            try:
                files[name] = file, runner.read(folder, file)
            except Refusal as refusal:  # The project may well start without this file.
                folder.survey.note(refusal.problem)
    return files


def _expanded(text: str, reference: re.Pattern[str], values: dict[str, str], folder: Folder) -> str:
    """Fill in the known variables. The survey pays for each, since variables can multiply each other."""

    def value(match: re.Match[str]) -> str:
        known = values.get(match[1], match[0])
        folder.survey.spend(1 + len(known) // 64)
        return known

    for _ in range(MAX_EXPANSIONS):
        if text == (text := reference.sub(value, text)):
            break
    return text


def _rules(text: str, indent: str) -> Iterator[tuple[str, list[str]]]:
    """Each line that is not a command, with the commands below it."""
    head, commands = "", list[str]()
    for line in re.sub(r"\\\n[ \t]*", " ", text.replace("\r\n", "\n")).split("\n"):
        if line.startswith(tuple(indent)):
            commands.append(line.strip().lstrip("@+- "))
        elif line.strip() and not line.startswith("#"):
            yield head, commands
            head, commands = line.strip(), []
    yield head, commands


def _without_comments(commands: list[str]) -> list[str]:
    return [command for command in commands if command[:1] not in ("", "#")]


def _read_makefile(folder: Folder, file: str) -> _Recipes:
    text = folder.head(file)
    values, recipes = {"MAKE": "make"}, _Recipes()
    # Which of two values make takes depends on conditions that are not read.
    uncertain, needs_runner = set[str](), bool(_MAKE_SETTING.search(text))

    def recipe(needed: str, commands: list[str]) -> _Recipe:
        certain = {name: value for name, value in values.items() if name not in uncertain}
        folder.survey.spend(len(values) // 8)
        whole = _expanded(" ".join([needed, *commands]), _MAKE_REFERENCE, certain, folder)
        needed, *lines = (_expanded(line, _MAKE_REFERENCE, values, folder) for line in [needed, *commands])
        # A prerequisite may also be a file, which make builds by a pattern rule.
        is_plain = "$" not in whole.replace("$$", "") and recipes.keys() >= set(needed.split())
        lines = [line.replace("$$", "$") for line in lines]
        return _Recipe(needed.split(), lines, needs_runner or not is_plain)

    for head, commands in _rules(text, "\t"):
        if variable := _MAKE_VARIABLE.fullmatch(head):
            name, operator, value = variable[1], variable[2], variable[3].partition("#")[0].strip()
            if name in values or operator in ("+", "!"):
                uncertain.add(name)
            value = value.replace(f"$({name})", values.get(name, "")[: shell.MAX_LINE], 1)
            values[name] = f"$${{PORT:-{value}}}" if (name, operator) == ("PORT", "?") else value
        elif rule := _MAKE_RULE.fullmatch(head):
            lines = _without_comments([(rule[3] or "").strip().lstrip("@"), *commands])
            for name in rule[1].split():
                if lines or name not in recipes:
                    recipes[name] = partial(recipe, rule[2], lines)
    return recipes


def _read_justfile(folder: Folder, file: str) -> _Recipes:
    text = folder.head(file)
    values, recipes = dict[str, str](), _Recipes()
    needs_runner = bool(_JUST_SETTING.search(text))

    def recipe(parameters: str, needed: str, commands: list[str]) -> _Recipe:
        defaults = _JUST_PARAMETER.findall(parameters)
        known = values | {name: default[1:-1] for rest, name, default in defaults if rest or default}
        lines = [_expanded(line, _TEMPLATE, known, folder) for line in _without_comments(commands)]
        is_script = "".join(commands).startswith("#!")
        is_plain = not (is_script or "{{" in "".join(lines) or re.search(r"[($&]", parameters + needed))
        return _Recipe(re.findall(_NAME, needed), lines, needs_runner or not is_plain)

    here = {"windows"} if shell.WINDOWS else {"unix", "macos" if sys.platform == "darwin" else "linux"}
    # Attributes such as `[windows]` limit the next recipe to some systems.
    systems = set[str]()
    for head, commands in _rules(text, " \t"):
        if head.startswith("["):
            systems |= _JUST_SYSTEMS.intersection(re.split(r"[][, ]", head))
        elif variable := _JUST_VARIABLE.fullmatch(head):
            if literal := re.fullmatch(r"""(["'])([^"'\\]*)\1 *(?:#.*)?""", variable[2]):
                values[variable[1]] = literal[2]
        elif rule := _JUST_RULE.fullmatch(head):
            if not systems or systems & here:
                recipes[rule[1]] = partial(recipe, rule[2], rule[3], commands)
            systems = set()
    return recipes


def _read_taskfile(folder: Folder, file: str) -> _Recipes:
    document = _table(read_yaml(folder, file) if len(folder.head(file)) < MAX_HEAD // 2 else None)

    def recipe(task: Any) -> _Recipe:
        task = task if isinstance(task, dict) else {"cmds": task}
        variables = _table(document.get("vars")) | _table(task.get("vars")) | {"CLI_ARGS": ""}
        values = {name: value for name, value in variables.items() if isinstance(value, str)}
        cd = f"cd {shell.quote(task['dir'])} && " if isinstance(task.get("dir"), str) else ""
        lines = []
        for entry in _items(task.get("cmds", task.get("cmd"))):
            match entry:
                case {"task": str(other)}:
                    lines.append(_call("task", other))
                case {"cmd": str(line)} | str(line):
                    lines.append(_expanded(cd + line.strip(), _TEMPLATE, values, folder))
        needed = _strings([_table(each).get("task", each) for each in _items(task.get("deps"))])
        has_settings = {"env", "dotenv", "includes"} & {*document, *task}
        return _Recipe(needed, lines, bool(has_settings) or "{{" in "".join(lines))

    return {name: partial(recipe, task) for name, task in _table(document.get("tasks")).items()}


def _read_composer(folder: Folder, file: str) -> _Recipes:
    def recipe(script: Any) -> _Recipe:
        # The other entries are PHP callbacks, such as the one that lifts Composer's time limit.
        entries = [entry for entry in _strings(script) if not re.fullmatch(r"[\w\\]+::\w+", entry)]
        lines = [re.sub(r"^@", "composer run ", re.sub(r"^@(?=php |composer )", "", it)) for it in entries]
        return _Recipe((), lines, any(entry.startswith("@putenv") for entry in entries))

    scripts = _table(read_json(folder, file).get("scripts"))
    return {name: partial(recipe, script) for name, script in scripts.items()}


def _read_deno(folder: Folder, file: str) -> _Recipes:
    def recipe(task: Any) -> _Recipe:
        task = task if isinstance(task, dict) else {"command": task}
        # Deno has a shell of its own, which finds the programs of npm packages.
        return _Recipe(_strings(task.get("dependencies")), _strings(task.get("command")), True)

    tasks = _table(read_json(folder, file, comments=True).get("tasks"))
    return {name: partial(recipe, task) for name, task in tasks.items()}


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _strings(value: Any) -> list[str]:
    return [item for item in _items(value) if isinstance(item, str)]


class _Runner(NamedTuple):
    call: str
    files: tuple[str, ...]
    read: Callable[[Folder, str], _Recipes]


_RUNNERS = {
    "make": _Runner("make", ("GNUmakefile", "Makefile", "makefile"), _read_makefile),
    "just": _Runner("just", ("justfile", "Justfile", ".justfile"), _read_justfile),
    "task": _Runner("task", ("Taskfile.yml", "Taskfile.yaml"), _read_taskfile),
    "composer": _Runner("composer run", ("composer.json",), _read_composer),
    "deno": _Runner("deno task", ("deno.json", "deno.jsonc"), _read_deno),
}
RUNNERS = frozenset(_RUNNERS)
