"""How long finding takes in repositories of 100,000 files. Alone: python -m bench.projects.large"""

import json
import time
from statistics import median

from actors.project.finding import find_services
from bench.projects.making import WORK
from bench.support.report import print_table
from bench.support.stage import milliseconds

FILES = 100_000
ROUNDS = 9
LIMIT_MS = 500

# The path of each file, by its number.
SHAPES = {
    "A workspace of 200 packages": lambda n: f"packages/p{n % 200}/src/m{n % 4000}/f{n}.ts",
    "100 Python packages of 1,000 files": lambda n: f"p{n % 100}/{'__init__' if n < 100 else f'f{n}'}.py",
    "10,000 folders, two deep": lambda n: f"d{n % 100}/d{n % 10_000}/f{n}.txt",
    "One folder": lambda n: f"data/f{n}.txt",
    "All in the app, 3 KB each": lambda n: f"apps/web/src/m{n % 4000}/code{n}.ts",
    "Likewise, and each names the app's port": lambda n: f"apps/web/src/m{n % 4000}/call{n}.ts",
}
# The content of a file, by the start of its name. Any other file is empty.
CODE = 'export const report = (a) => wait(a, "for the port", 3000); // It waits.\n' * 40
CONTENTS = {"code": CODE, "call": CODE + 'fetch("http://localhost:5173/items");\n'}


def repository(number, path_of):
    """Each repository has one app, in `apps/web`."""
    top = WORK / ".large" / str(number)
    if (top / ".git").exists():
        return top
    for file in (top / path_of(index) for index in range(FILES)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(CONTENTS.get(file.name[:4], ""))
    (top / "apps/web").mkdir(parents=True, exist_ok=True)
    (top / "apps/web/package.json").write_text('{"scripts": {"dev": "vite"}}')
    (top / "pyproject.toml").touch()
    for package in top.glob("packages/*"):
        (top / "package.json").write_text('{"workspaces": ["apps/*", "packages/**"]}')
        (package / "package.json").write_text(
            json.dumps({"name": package.name, "scripts": {"dev": "tsc -w"}})
        )
    (top / ".git").mkdir()
    return top


def print_finding_times():
    rows = []
    for number, (shape, path_of) in enumerate(SHAPES.items()):
        top = repository(number, path_of)
        found = find_services(top)
        assert [service.name for service in found.services] == ["web"]
        is_cut = any(note.code == "address-search-cut" for note in found.notes)
        began = time.process_time()
        wall = median(milliseconds(find_services, top) for _ in range(ROUNDS))
        processor = 1000 * (time.process_time() - began) / ROUNDS
        answers = "yes" if wall < LIMIT_MS else "NO", "yes" if is_cut else "no"
        rows.append([shape, f"{processor:.0f} ms", f"{wall:.0f} ms", *answers])
    header = [f"Finding among {FILES:,} files", "Processor time", f"Median of {ROUNDS}"]
    print_table([*header, f"Under {LIMIT_MS} ms", "Search for addresses cut short"], rows)


if __name__ == "__main__":
    print_finding_times()
