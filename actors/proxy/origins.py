"""Whose doing a request is, by what a browser says and no page can forge. No I/O."""

from actors.proxy.request import Request


def is_from_own_page(request: Request) -> bool:
    fields = request.fields()
    return (
        fields.get(b"origin", b"").lower() == _origin(request)
        and fields.get(b"sec-fetch-site", b"same-origin") == b"same-origin"
    )


def may_start(request: Request) -> bool:
    """The service's own pages may, a person who opens its address, and a program that is no browser."""
    fields = request.fields()
    if b"sec-purpose" in fields or b"purpose" in fields:  # A guess at where the person will go next.
        return False
    if site := fields.get(b"sec-fetch-site"):
        opened = request.method == b"GET" and fields.get(b"sec-fetch-dest") == b"document"
        return opened or site in (b"none", b"same-origin")
    # A WebSocket has only its Origin, and an older browser the Referer.
    source = fields.get(b"origin") or fields.get(b"referer")
    return source is None or (source.lower() + b"/").startswith(_origin(request) + b"/")


def is_for_a_tab(request: Request) -> bool:
    """Whether a browser will show the answer as a page. What a script fetches may be a fragment."""
    if b"text/html" not in request.head:
        return False
    fields = request.fields()
    if destination := fields.get(b"sec-fetch-dest"):
        return destination in (b"document", b"iframe", b"frame")
    return fields.get(b"accept", b"").startswith(b"text/html") and b"x-requested-with" not in fields


def _origin(request: Request) -> bytes:
    return b"http://" + request.host.lower()
