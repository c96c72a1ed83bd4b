"""The steps of nursery.toml: a table `[setup.NAME]` for each, in the order in which they run."""

import re
from functools import partial

import msgspec

from actors.model.problem import problem
from actors.project import nursery_toml
from actors.project.folder import Folder
from actors.project.formats import InvalidField, broken, line_of, locating_errors, read_text, read_toml
from actors.project.found import Variables, as_strings, check_name, converted, existing_folder
from actors.project.stacks.stack import State, Step


class _Table(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    cmd: str
    dir: str = "."
    env: Variables = {}
    env_file: str = ""
    inputs: tuple[str, ...] = ()
    creates: str = ""
    unguarded: bool = False


class DeclaredStep(msgspec.Struct, frozen=True):
    name: str
    step: Step
    env_file: str
    # Whether the file vouches that the command uses only the databases of its variables.
    unguarded: bool


def declared_steps(top: Folder) -> list[DeclaredStep]:
    file = nursery_toml.FILE
    tables = read_toml(top, file).get("setup", {}) if top.has(file) else {}
    if not isinstance(tables, dict):
        raise broken(top, file, line_of(read_text(top, file), r"^\W*setup\b"), problem("toml-setup-shape"))
    steps: dict[str, DeclaredStep] = {}
    for name, table in tables.items():
        with locating_errors(top, file, partial(_line_of_key, read_text(top, file), name), f"setup.{name}"):
            check_name(name, steps)
            steps[name] = _step(top, name, table)
    return list(steps.values())


def _line_of_key(text: str, table: str, key: str) -> int:
    header = rf"(?:setup\.|^[ \t]*)[\"']?{re.escape(table)}[\"']?[ \t]*[\].=]"
    return line_of(text, header, key and rf"^[ \t]*{re.escape(key)}\b")


def _step(top: Folder, name: str, written: object) -> DeclaredStep:
    if not isinstance(written, dict):
        raise InvalidField("toml-setup-shape")
    for key in written.keys() - set(_Table.__struct_encode_fields__):
        raise InvalidField("toml-key-unknown", key=key, keys=_Table.__struct_encode_fields__)
    table: _Table = converted(written, _Table)
    if not table.cmd.strip():
        raise InvalidField("toml-setup-shape")
    folder = existing_folder(top, table.dir, "dir")
    state: State = "doubtful" if not table.creates else "present" if folder.has(table.creates) else "missing"
    step = Step(folder, table.cmd.strip(), inputs=table.inputs, state=state, env=as_strings(table.env))
    return DeclaredStep(name, step, table.env_file, table.unguarded)
