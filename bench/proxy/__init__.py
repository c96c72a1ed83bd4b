"""The proxy of the named URLs beside Caddy, nginx and portless: `python -m bench.proxy`."""
