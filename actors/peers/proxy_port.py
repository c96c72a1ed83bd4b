"""The port of the named URLs, which one nursery of a home holds for all of them."""

from contextlib import suppress

from actors.peers.claims import Claim
from actors.registry.ports import is_free
from actors.runtime.errors import Refusal
from actors.settings import Settings


def claim_on_port(settings: Settings) -> Claim:
    return Claim(settings.proxy_dir, str(settings.proxy_port))


def named_port(settings: Settings) -> int:
    """0 if names lead nowhere. A port that is free counts, since a nursery is about to take it."""
    with suppress(Refusal):
        port = settings.proxy_port
        if port and (claim_on_port(settings).holder() is not None or is_free(port)):
            return port
    return 0
