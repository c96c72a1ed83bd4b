"""Who would lose a service if it had another name."""

import msgspec

from actors.registry.rows import Row, port_variable
from actors.registry.snapshot import Snapshot
from actors.service.environment import ports_named


class Mentions(msgspec.Struct, frozen=True):
    """The `names` of the services that ask for one by its name: in `after`, or as the `variable`."""

    names: tuple[str, ...]
    variable: str


def mentions_of(snapshot: Snapshot, row: Row, new_name: str = "") -> Mentions:
    """Those that would not find it under the new name, or by default under any other."""
    renamed = msgspec.structs.replace(row, name=new_name or row.id)
    later, variable = Snapshot(snapshot.rows | {row.id: renamed}), port_variable(row.name)
    lost = {key for key, _ in _ties(snapshot, row, variable) - _ties(later, renamed, variable)}
    return Mentions(tuple(it.name for it in snapshot.rows.values() if it.id in lost), variable)


def _ties(snapshot: Snapshot, row: Row, variable: str) -> set[tuple[str, str]]:
    ties = {(it.id, "after") for it in snapshot.dependents(row)}
    for other in snapshot.rows.values():
        if variable in ports_named(other.cmd, *other.env.values()):
            meant = snapshot.with_names(other, lambda name: port_variable(name) == variable)
            ties |= {(other.id, variable) for it in meant.values() if it == row}
    return ties
