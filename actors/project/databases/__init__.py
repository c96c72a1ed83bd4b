"""Which databases a project names, and whose each is. Nothing here runs a program.

`variables.py`, `sources.py`, `frameworks.py` and `compose.py` each read one kind of file. `connections.py`
joins what they say into connections, and `finding.py`, the way in, decides what to do about each.
"""
