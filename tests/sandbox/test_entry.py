"""The first program inside a sandbox, which sets the command's variables."""

import json
import subprocess
import sys

from actors.process.tree import Command
from actors.sandbox.confinement import _posix_entry

SECRETS = {"PGPASSWORD": "hunter2 '$(x)", "DATABASE_URL": "postgres://shop:hunter2@localhost/shop"}
OTHERS = {"UID": "7", "OPTIND": "x", "odd.name": "a b"}


def test_a_secret_reaches_the_command_and_is_in_no_command_line(tmp_path):
    program = (sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))")
    (shell, *arguments), carried = _posix_entry(Command(program, str(tmp_path), SECRETS | OTHERS, 1), {})
    done = subprocess.run([shell, "-x", *arguments], env=carried, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout).items() >= (SECRETS | OTHERS).items()
    [call_of_env] = (line for line in done.stderr.splitlines() if "/usr/bin/env" in line)
    assert "hunter2" not in call_of_env
