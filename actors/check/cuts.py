"""Shortens a text that a page or a server has written."""

CUT = "…"


def shortened(text: str, limit: int) -> str:
    """The mark lets `filled` find the start of a value whose end is cut off."""
    return text if len(text) <= limit else text[:limit] + CUT
