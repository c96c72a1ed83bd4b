"""A page in a few words, from the roles and names of what it shows."""

from collections.abc import Sequence

from actors.check.cuts import shortened
from actors.net.urls import without_url_secrets

Items = Sequence[tuple[str, str]]

FIELDS = (
    "textbox",
    "searchbox",
    "combobox",
    "listbox",
    "spinbutton",
    "slider",
    "checkbox",
    "radio",
    "switch",
)
BUTTONS = ("button", "tab", "menuitem", "option")
TEXTS = ("alert", "heading", "text")
MAX_NAME = 80
MAX_OFFERS = 12

# A reader may see only the start of an outline, so the most telling roles come first. Each has a limit.
_GROUPS = ((("alert",), 3), (("heading",), 5), ((*FIELDS, *BUTTONS), 12), (("text",), 8), (("link",), 12))


def outline_of(items: Items) -> tuple[str, ...]:
    # The label of a field is a text too.
    labels = {name.rstrip(" :*") for role, name in items if role in FIELDS}
    items = [(role, name) for role, name in items if role != "text" or name.rstrip(" :*") not in labels]
    return tuple(line for roles, limit in _GROUPS for line in _lines(items, roles)[:limit])


def offers(items: Items, *groups: Sequence[str]) -> list[str]:
    """What a step could have named instead."""
    return [line for roles in groups for line in _lines(items, roles)][:MAX_OFFERS]


def _lines(items: Items, roles: Sequence[str]) -> list[str]:
    lines = []
    for role, name in items:
        if role in roles and (name or role in FIELDS):
            name = without_url_secrets(name)
            quoted = f'"{shortened(name, MAX_NAME)}"'
            lines.append(quoted if role == "text" else f"{role} {quoted}")
    return list(dict.fromkeys(lines))
