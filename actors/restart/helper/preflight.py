"""Whether a host would boot on the configuration as it is now."""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import trio

from actors.restart.helper.last_words import last_words
from actors.restart.helper.launch import Launch, launcher
from actors.restart.state.job import Job
from actors.restart.state.last_good import configuration_files
from actors.runtime.errors import Refusal

# It takes a fifth of a second.
DUMP_PATIENCE = 30.0


async def preflight(job: Job, launch: Launch) -> None:
    """Raises `Refusal` with DSH's own error."""
    if not os.access(launch.program, os.X_OK):
        raise Refusal(f"the host's program {launch.program} can no longer be run; give relaunchCommand")
    if dump := dump_command(list(launch.argv)):
        fault = await _fault_in_dump(dump, launch)
    elif job.dsh:  # Desktop has no command that checks its profile.
        fault = fault_in_files(Path(job.home), job.dsh.profile)
    else:
        return
    if fault:
        raise Refusal(f"DSH would not boot on its present configuration, so it stays up. Mend this:\n{fault}")


def dump_command(argv: list[str]) -> list[str] | None:
    """DSH composes a profile without booting it, if it is given none of the application's arguments."""
    if (dsh := launcher(argv)) is None:
        return None
    words = [
        part for word in argv[len(dsh) :] for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    options = [pair for pair in pairwise(words) if pair[0] in ("--profile", "--patch")]
    if words and not words[0].startswith("-"):
        options.insert(0, ("--profile", words[0]))
    if "--profile" not in dict(options):
        return None
    return [*dsh, *(word for pair in options for word in pair), "--dump-config"]


async def _fault_in_dump(argv: list[str], launch: Launch) -> str | None:
    with trio.move_on_after(DUMP_PATIENCE):
        done = await trio.run_process(
            argv,
            executable=launch.program,
            cwd=launch.cwd,
            env=launch.env,
            stdout=subprocess.DEVNULL,
            capture_stderr=True,
            check=False,
        )
        said = last_words(done.stderr, launch.env) or f"exit code {done.returncode}"
        return said if done.returncode else None
    return f"dsh --dump-config did not finish within {DUMP_PATIENCE:g} s"


def fault_in_files(home: Path, profile: str) -> str | None:
    import yaml  # type: ignore[import-untyped]

    for file in (home / name for name in configuration_files(profile)):
        try:
            if file.suffix == ".json":
                json.loads(file.read_bytes())
            # This loader builds only strings, lists and dicts, whatever the tag: DSH's `!!js` is never run.
            elif not isinstance(yaml.load(file.read_bytes(), yaml.BaseLoader), list):
                return f"{file} must hold an array, even if that is only []"
        except FileNotFoundError:
            continue
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            return f"{file}: {error}"
    return None
