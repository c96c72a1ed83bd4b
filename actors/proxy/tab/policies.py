"""Whether a page's Content-Security-Policy lets our script load and report. We never change one. No I/O."""

_OWN_ORIGIN = {b"'self'", b"*", b"http:"}


def allows_our_script(policies: bytes) -> bool:
    """`policies` are separated by commas, and each must agree."""
    return all(map(_allows, policies.lower().split(b",")))


def _allows(policy: bytes) -> bool:
    # The first of two directives with one name counts.
    directives = {it[0]: set(it[1:]) for it in map(bytes.split, reversed(policy.split(b";"))) if it}

    def sources(*names: bytes) -> set[bytes]:
        return next((directives[it] for it in (*names, b"default-src") if it in directives), _OWN_ORIGIN)

    scripts, connections = sources(b"script-src-elem", b"script-src"), sources(b"connect-src")
    return (
        bool(scripts & _OWN_ORIGIN and connections & _OWN_ORIGIN)
        and b"'strict-dynamic'" not in scripts
        and directives.keys().isdisjoint((b"sandbox", b"require-sri-for"))
    )
