"""Translates between a service's name and its direct address, the origin of its `url`. No I/O.

A tenant's labels carry over: `acme.shop.localhost:8839` corresponds to `acme.localhost:8840`.
"""

import re
from urllib.parse import unquote_to_bytes, urlsplit

from actors.net.http import parse_fields, parse_host
from actors.proxy.parsing import Request

_LOOPBACK = rb"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])"
# Besides `Location`, there are fields such as `X-Action-Redirect` and `HX-Location`, which a script follows.
_REDIRECT = re.compile(
    rb"(?P<field>\r\n(?:[\w-]*(?:location|redirect):[ \t]*|refresh:[^\r=]*=))"
    rb"(?P<scheme>https?:|)//(?P<host>[^/?#;\r]+)",
    re.IGNORECASE,
)
_DIRECT_HOST = re.compile(rb"(?P<tenant>(?:[\w-]+\.)*)%b:(?P<port>\d+)" % _LOOPBACK)
_SET_COOKIE = re.compile(rb"\r\nset-cookie:[ \t]*([^=\r]*=)[^\r]*", re.IGNORECASE)
_COOKIE_DOMAIN = re.compile(rb";[ \t]*domain=\.?%b(?=[; \t]|\Z)" % _LOOPBACK, re.IGNORECASE)


def direct_origin(request: Request, url: str) -> str:
    direct, name = urlsplit(url), parse_host(request.host)[0]
    tenant = name.removesuffix(f"{request.subdomain}.localhost") if direct.hostname == "localhost" else ""
    return f"{direct.scheme}://{tenant}{direct.netloc}"


def kept_on_name(head: bytes, request: Request, url: str) -> bytes:
    """Make the redirects and cookies of a response, which mean the direct address, mean the name."""
    direct = urlsplit(url)
    name = b"%b.localhost" % request.subdomain.encode()
    port = request.host[len(request.host.partition(b":")[0]) :]

    def redirect(match: re.Match[bytes]) -> bytes:
        host, is_https = _DIRECT_HOST.fullmatch(match["host"]), match["scheme"] == b"https:"
        if is_https and direct.scheme != "https":  # A plain service that insists on HTTPS would loop.
            return match[0]
        if match["host"] == request.host:
            return b"%bhttp://%b" % (match["field"], request.host)
        if host and host["port"] == b"%d" % (direct.port or 0):
            tenant = (b"." + host["tenant"]).removesuffix(b".%b." % request.subdomain.encode()).strip(b".")
            return b"%bhttp://%b%b%b" % (match["field"], tenant and tenant + b".", name, port)
        return match[0]

    def cookie(match: re.Match[bytes]) -> bytes:
        return _COOKIE_DOMAIN.sub(b"; Domain=" + name, match[0])

    return _SET_COOKIE.sub(cookie, _REDIRECT.sub(redirect, head))


def insists_on_direct(head: bytes, request: Request, url: str) -> bool:
    """Whether this redirect would loop on the name: it leads to the same page, and sets no new cookie."""
    location = parse_fields(head).get(b"location", b"")
    kept = parse_fields(kept_on_name(head, request, url)).get(b"location", b"")
    here = b"http://" + request.host + request.target
    if request.method != b"GET" or kept == location or here not in (kept, kept + b"/"):
        return False
    cookies = b" " + parse_fields(request.head).get(b"cookie", b"")
    is_same_host = b"//%b" % request.host in location  # An HTTPS service has only changed the scheme.
    return not is_same_host and all(b" " + name in cookies for name in _SET_COOKIE.findall(head))


def returns_to_direct(destination: bytes, url: str) -> bool:
    """Whether another site, such as an OAuth provider, is told to send the browser to the direct address."""
    address, _, query = destination.partition(b"?")
    direct = rb"//%b:%d\b" % (_LOOPBACK, urlsplit(url).port or 0)
    is_elsewhere = address.startswith((b"http://", b"https://")) and not re.search(direct, address)
    is_a_name = re.match(rb"http://[\w.-]+\.localhost[:/]", address)
    return is_elsewhere and not is_a_name and bool(re.search(direct, unquote_to_bytes(query)))
