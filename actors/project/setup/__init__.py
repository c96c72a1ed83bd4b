"""Planning what a fresh clone or worktree lacks. Planning runs nothing; `fleet/setup.py` runs the steps."""
