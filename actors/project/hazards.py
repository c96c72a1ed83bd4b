"""Commands that `dev` does not run unasked, because the nursery could not keep its promises about them.

A container or a daemon outlives the host. Killing by name or by port can end another worktree's server.
A menu waits for a key that never comes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from actors.model.problem import Problem, problem
from actors.project.commands import Run, follow_script
from actors.project.packages import Package

CONTAINERS = problem("starts-containers")

_PATTERNS = (
    (
        problem("kills-by-name"),
        r"\bpkill\b(?! +-P)|\btaskkill\b(?!.{0,20}/(?i:pid)\b)|\b(?:killall|kill-port|fkill)\b|\bfuser +-k"
        r"|\b(?:pgrep|pidof|lsof)\b(?=(?s:.){0,300}\bkill\b)|\bkill\b.{0,20}\b(?:pgrep|pidof|lsof)\b",
    ),
    (
        problem("hands-to-daemon"),
        r"\b(?:pm2|forever|systemctl|brew services) +(?:re)?start\b|\btmux +new|\bscreen +-d"
        r"|\bnohup\b.{0,300}(?<!&)&$",
    ),
    (
        CONTAINERS,
        r"\b(?:docker|podman)(?:[ -]compose\b.{0,200} (?:up|run|start|watch)| (?:run|start))\b"
        r"|\b(?:sail|tilt|ddev|lando|vagrant|supabase) +(?:up|start)\b",
    ),
)
_HAZARDS = [(effect, re.compile(pattern, re.MULTILINE)) for effect, pattern in _PATTERNS]
_ONLY_TEXT = re.compile(r"^[ \t]*+(?:#|echo\b|printf\b)[^\n;&|]*+", re.MULTILINE)

_MENUS = {"turbo-run", "ntl"}
_PROMPT_LIBRARY = re.compile(r"""["'](?:inquirer|@inquirer/\w+|enquirer|prompts|@clack/prompts)["']""")


class Hazard(NamedTuple):
    effect: Problem
    # The words that show it, and the file that has them.
    text: str
    file: str


def hazards(run: Run) -> list[Hazard]:
    """What the run would do, also in its `pre` hooks and in the shell scripts that it calls."""
    top = run.folder.survey.top
    found = []
    for file, commands in commands_in(run):
        for effect, pattern in _HAZARDS:
            if match := pattern.search(commands):
                found.append(Hazard(effect, match[0][:80], top.relative(file)))
    return found


def commands_in(run: Run) -> Iterator[tuple[str, str]]:
    """The run's lines, hooks and shell scripts, each after its file, without comments and echoed text."""
    for file, text in _texts(run):
        run.folder.survey.spend(len(text) // 16)
        yield file, _ONLY_TEXT.sub("", text)


def _texts(run: Run) -> Iterator[tuple[str, str]]:
    hooks = []
    for part in run.walk():
        if part.script and f"pre{part.script}" in (package := Package.at(part.folder)).scripts:
            hooks.append(follow_script(package, f"pre{part.script}"))
    for part in (part for whole in (*hooks, run) for part in whole.walk()):
        yield part.file, part.line
        for word in () if part.inner else part.text.split()[:3]:
            if word.endswith(".sh") or word.startswith(("./", "bin/", "script")):
                source = part.folder.head(word)
                if word.endswith(".sh") or re.match(r"#!.{0,40}sh\b", source):
                    yield (part.folder / word).path, source


def is_menu(run: Run) -> bool:
    """Whether it asks at the terminal what to start."""
    return not run.serves() and any(
        program.argv[0] in _MENUS or any(map(_PROMPT_LIBRARY.search, program.sources()))
        for program in run.programs()
    )
