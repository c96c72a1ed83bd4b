"""Which databases a project names, and who runs each of them. Nothing here runs a program.

`variables.py`, `sources.py`, `frameworks.py` and `compose.py` each read one kind of file. `connections.py`
joins what they say into connections, and `finding.py`, the entry point, decides what to do about each.
"""
