"""Every way in. The gateway translates; the rules live in `actors`."""

__version__ = "0.2.0"
