"""The JSON of the control API's answers and failures."""

from typing import Any

import msgspec
from starlette.responses import Response

from actors.model.problem import Problem
from actors.sandbox.secrets import with_envs_masked
from gateway.text.problems import text_of, values_of, worded

NO_STORE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

# The codes that docs/reference.md promises, under the field of a definition that would fix the problem.
_CODES_BY_FIELD = {
    "dir": "dir-required dir-missing dir-is-file",
    "cmd": "cmd-required command-not-found nothing-found several-found",
    "name": "name-taken",
    "path": "path-relative path-climbs",
    "entry": "entry-missing entry-misnamed",
    "envFile": "env-file-missing env-file-unreadable",
    "after": "after-unknown after-cycle",
    "ready": "ready-invalid ended-early",
    "": """
        exists no-such-service row-invalid registry-syntax registry-unusable file-missing cannot-open limited
        no-free-port port-taken port-held needs-failed dependencies-missing exit-code killed keeps-crashing
        sandbox-needs-dsh sandbox-unavailable sandbox-denied sandbox-kept sandbox-narrowed env-dropped
        outdated folder-gone awaits-others awaits-line awaits-answer answers-badly awaits-exit
        other-port more-ports exposed not-listening no-answer
        usual-port-taken usual-port-left port-passed port-left-behind
    """,
}
FIELD_OF_CODE = {code: field for field, codes in _CODES_BY_FIELD.items() for code in codes.split()}


class Explanation(msgspec.Struct, frozen=True, omit_defaults=True):
    """`error` is the text that an agent would get. With `code` and `values`, the panel writes its own."""

    error: str
    code: str = ""
    values: dict[str, str] = {}
    field: str = ""


def explained(cause: Problem) -> Explanation:
    code, values = cause.code.partition("/")[0], values_of(cause)
    for hint in cause.hints:
        if (code, hint.code) == ("exit-code", "sandbox-denied"):  # The hint tells a person more.
            code, values = hint.code, values | values_of(hint)
    if names := [str(note.fields["name"]) for note in cause.notes if note.code == "candidate-call"]:
        values["names"] = ", ".join(names)
    if code not in FIELD_OF_CODE:
        return Explanation(text_of(cause))
    texts = {name: str(value) for name, value in values.items()}
    return Explanation(text_of(cause), code, texts, FIELD_OF_CODE[code])


def plain(value: object) -> Any:
    """An answer as dicts and lists, with each problem as its text."""
    return msgspec.to_builtins(worded(value))


def encoded(value: object, *, show_secrets: bool) -> bytes:
    return msgspec.json.encode(plain(value) if show_secrets else with_envs_masked(plain(value)))


def json_response(content: bytes, status: int = 200) -> Response:
    return Response(content, status, NO_STORE, "application/json")


def failure(cause: Problem, status: int = 400, **more: object) -> Response:
    return json_response(msgspec.json.encode(msgspec.to_builtins(explained(cause)) | more), status)
