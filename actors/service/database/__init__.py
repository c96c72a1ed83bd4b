"""A worktree's own database server.

`commands.py` is the nursery's side. The rest runs in the service's own process, inside its sandbox:
`launcher.py` is the life of any server, and `postgres.py` and `redis.py` are what differs between them.
"""
