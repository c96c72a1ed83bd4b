"""A worktree's own database server.

`commands.py` is the nursery's side. The rest runs in the service's own process, inside its sandbox:
`launcher.py` starts and stops any server, and `postgres.py` and `redis.py` have what differs between them.
"""
