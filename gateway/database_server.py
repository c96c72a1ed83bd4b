"""`python -m gateway.database_server builtin:KIND …`: the process that runs a worktree's database."""

import sys

from actors.service.database.launcher import launch
from gateway.text.problems import text_of

if __name__ == "__main__":
    sys.exit(launch(sys.argv[1:], text_of))
