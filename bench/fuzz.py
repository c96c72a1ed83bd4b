"""Coverage-guided fuzzing of our own parsers with atheris: `python -m bench.fuzz [SECONDS_EACH [TARGET…]]`.

An input fails if it breaks an assertion of tests/fuzz/targets.py, takes 2 s or needs 512 MiB. It is then
left in bench/.work/fuzz, and belongs in tests/fuzz/test_findings.py.
"""

import re
import subprocess
import sys
from pathlib import Path

from bench.support.report import print_machine, print_table, progress

WORK = Path(__file__).with_name(".work") / "fuzz"
CAPS = ("-timeout=2", "-rss_limit_mb=512", "-max_len=8192")


def fuzz(name, options):
    import atheris

    with atheris.instrument_imports(include=["actors", "gateway"]):
        from tests.fuzz import targets

    atheris.Setup([name, *options], getattr(targets, name))
    atheris.Fuzz()


def campaign(name, seeds, seconds):
    """The number of inputs tried, and whether one failed."""
    corpus = WORK / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [
        *CAPS,
        f"-max_total_time={seconds}",
        "-print_final_stats=1",
        f"-artifact_prefix={WORK}/{name}-",
    ]
    run = subprocess.run(
        [sys.executable, "-m", "bench.fuzz", "--target", name, *options, corpus],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if run.returncode:
        progress(run.stdout[-3000:])
    return int(re.search(r"number_of_executed_units: (\d+)", run.stdout)[1]), run.returncode != 0


def main(seconds="60", *names):
    from tests.fuzz.targets import SEEDS

    results = {}
    for target, seeds in SEEDS.items():
        if names and target.__name__ not in names:
            continue
        progress(f"fuzzing {target.__name__} for {seconds} s")
        results[target.__name__] = campaign(target.__name__, seeds, seconds)
    print_table(
        ["Target", "Inputs", "Failures"],
        [[name, f"{inputs:,}", int(failed)] for name, (inputs, failed) in results.items()],
    )
    print_machine()
    return any(failed for _, failed in results.values())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--target", name, *options]:
            fuzz(name, options)
        case arguments:
            sys.exit(main(*arguments))
