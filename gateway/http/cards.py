"""A service as the event stream sends it: its view, and what else its card shows."""

from typing import Any

import msgspec

from actors.check.last_verdict import last_verdict
from actors.fleet.views import Service
from actors.settings import Settings
from gateway.http.causes import explained


def card_of(service: Service, project: str, settings: Settings) -> dict[str, Any]:
    # The uptime changes with every look, and follows from `startedAt`.
    view = msgspec.to_builtins(msgspec.structs.replace(service, uptime_ms=None))
    more = {
        "project": project,
        "role": _role(service),
        "lastCheck": last_verdict(settings, service),
        "cause": service.error and explained(service.error),
        "remarks": [explained(it) for it in service.notes],
    }
    return {**view, **{name: msgspec.to_builtins(value) for name, value in more.items() if value}}


def _role(service: Service) -> str:
    if service.kind == "static":
        return "static"
    if service.ready == "exit":
        return "task"
    return "server" if service.url or not service.ready or service.ready.startswith("http:") else "worker"
