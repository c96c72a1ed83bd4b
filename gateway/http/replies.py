"""The form of the control API's answers."""

import msgspec
from starlette.responses import Response

from gateway.http.causes import explained

NO_STORE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def success(value: object) -> Response:
    return Response(msgspec.json.encode(value), 200, NO_STORE, "application/json")


def failure(text: str, status: int = 400, **more: object) -> Response:
    error = msgspec.to_builtins(explained(text)) | more
    return Response(msgspec.json.encode(error), status, NO_STORE, "application/json")
