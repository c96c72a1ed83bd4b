"""The registry at one moment: finding a service by id or name, and which service needs which."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

import msgspec

from actors.model.problem import Problem, problem
from actors.model.spec import Row
from actors.registry.projects import Project, is_folder_gone, project_at, project_of, share_a_project
from actors.registry.rows import MAX_NAME, tidy_name
from actors.runtime.errors import Refusal


class NoSuchService(Refusal):
    """No row has this id or name."""


class Snapshot(msgspec.Struct, frozen=True):
    # By id, in the order of the file.
    rows: dict[str, Row] = {}
    # A row with a fault is shown as far as it could be read, but cannot start. Warnings allow a start.
    faults: dict[str, Problem] = {}
    warnings: dict[str, tuple[Problem, ...]] = {}
    # Why the whole file is unusable. `rows` then has the last rows that could be read.
    problem: Problem | None = None
    # Whether there is no file.
    missing: bool = False

    def lookup(self, key: str, cwd: str = "") -> Row | None:
        """Find the row with this id, or else the row that this name refers to for a caller in `cwd`."""
        return self.rows.get(key) or _only(key, self._meant_by_caller(key, cwd))

    def find(self, key: str, cwd: str = "") -> Row:
        if row := self.lookup(key, cwd):
            return row
        raise Refusal(self.problem) if self.problem else NoSuchService("no-such-service", key=key)

    def find_valid(self, key: str) -> Row:
        row = self.find(key)
        if row.id in self.faults:
            raise Refusal(self.faults[row.id])
        return row

    def valid_rows(self) -> list[Row]:
        return [row for row in self.rows.values() if row.id not in self.faults]

    def rows_of(self, project: Project) -> list[Row]:
        return list(filter(project.owns, self.rows.values()))

    def with_row(self, row: Row) -> "Snapshot":
        return Snapshot(self.rows | {row.id: row})

    def prerequisite(self, row: Row, name: str) -> Row | None:
        """Find what `name` in a row's `after` refers to: a service of the row's project, or else an id."""
        if found := self.found_with(row).get(name):
            return found
        own = _existing_first([other for other in self._named(name) if share_a_project(row, other)])
        # If the project has several rows with this name, choose the row whose folder is nearest.
        nearness = [len(_lineage(row.dir) & _lineage(other.dir)) for other in own]
        nearest = [other for other, near in zip(own, nearness, strict=True) if near == max(nearness)]
        return _only(name, nearest) or self.rows.get(name)

    def foreign_name(self, row: Row, name: str) -> Problem | None:
        """The advice for a name in a row's `after` that only other projects have."""
        named = self._named(name)
        if not named or name in self.rows or name in self.found_with(row):
            return None
        if any(share_a_project(row, other) for other in named):
            return None
        return problem("after-foreign", name=name, candidates=_candidates(named))

    def needs(self, first: Row) -> dict[str, list[str]]:
        """The ids in the `after` of a row, and of each row that it needs in turn. A cycle is refused."""
        needs: dict[str, list[str]] = {}
        pending = [first]
        while pending:
            if (row := pending.pop()).id not in needs:
                needed = [other for name in row.after if (other := self.prerequisite(row, name))]
                needs[row.id] = [other.id for other in needed]
                pending += needed
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle = " -> ".join(self.rows[step].name for step in reversed(error.args[1]))
            raise Refusal("after-cycle", cycle=cycle) from None
        return needs

    def dependents(self, needed: Row) -> list[Row]:
        """The rows that have this row in their `after`."""
        names = {needed.id, needed.name, needed.found.fields.name if needed.found else needed.name}
        found = []
        for row in self.rows.values():
            with suppress(Refusal):
                if any(self.prerequisite(row, name) == needed for name in names.intersection(row.after)):
                    found.append(row)
        return found

    def with_names(self, row: Row, is_wanted: Callable[[str], bool]) -> dict[str, Row]:
        """The services of a row's own project whose names are wanted."""
        found = {}
        for name in filter(is_wanted, {other.name for other in self.rows.values()}):
            with suppress(Refusal):
                if (other := self.prerequisite(row, name)) and share_a_project(row, other):
                    found[name] = other
        return found | {name: other for name, other in self.found_with(row).items() if is_wanted(name)}

    def found_with(self, row: Row) -> dict[str, Row]:
        """The rows that `dev` found with this row, by their names in the project's files."""
        return {
            other.found.fields.name: other
            for other in (self.rows.values() if row.found else ())
            if row.found and other.found and other.found.root == row.found.root
        }

    def _named(self, name: str) -> list[Row]:
        spellings = name, tidy_name(name)[:MAX_NAME]
        return [row for row in self.rows.values() if row.name in spellings]

    def _meant_by_caller(self, name: str, cwd: str) -> list[Row]:
        """The rows with this name in the caller's project, or else elsewhere, but not in another worktree."""
        named = self._named(name)
        if not named or not cwd:
            return named
        project = project_at(cwd)
        if own := list(filter(project.owns, named)):
            return _existing_first(own)
        siblings = [row for row in named if project_of(row.dir).repository == project.repository]
        if project.repository and siblings:
            raise Refusal(
                "other-worktree", name=name, project=project.directory, candidates=_candidates(siblings)
            )
        return named


def _existing_first(rows: list[Row]) -> list[Row]:
    """Prefer rows whose folder exists: a removed worktree's rows can seem to be the outer checkout's."""
    return [row for row in rows if not is_folder_gone(row)] or rows


def _lineage(directory: str) -> set[PurePath]:
    return {PurePath(directory), *PurePath(directory).parents}


def _only(name: str, rows: list[Row]) -> Row | None:
    if len(rows) > 1:
        raise Refusal("name-ambiguous", name=name, candidates=_candidates(rows))
    return rows[0] if rows else None


def _candidates(rows: Iterable[Row]) -> list[Problem]:
    return [problem("candidate", id=row.id, job=row.cmd or row.kind, dir=row.dir) for row in rows]
