"""The installed PostgreSQL and Redis, and their clients."""

import os
import subprocess
from pathlib import Path

from actors.project.databases.kinds import POSTGRES, installed_servers
from tests.support.processes import require


def require_postgres(program="postgres"):
    """The path of one of PostgreSQL's programs, which Debian keeps off PATH."""
    servers = installed_servers(POSTGRES, os.environ)
    return require(str(Path(servers[0]).with_name(program)) if servers else program)


def psql(url, query):
    argv = [require_postgres("psql"), "--no-psqlrc", "--no-password", "-qAt", "-c", query, url]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30, check=False)
    return (done.stdout + done.stderr).strip()


def redis_cli(url, *command):
    argv = [require("redis-cli"), "--no-auth-warning", "-u", url, *command]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=30, check=False)
    return (done.stdout + done.stderr).strip()
