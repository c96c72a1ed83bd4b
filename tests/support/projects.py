"""The Python and pnpm projects of `tests/fixtures`, as they are once their owner has installed them."""

import os
import shutil
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from tests.support.npm import INSTALL_ENV, installed, made_once
from tests.support.processes import FIXTURES

_PNPM = FIXTURES / "pnpm" / "package.json"


def python_project(name, destination, *, sources=True):
    """Copy a fixture project. Its `.venv` has links to the packages of the `test` extra."""
    if sources:
        shutil.copytree(FIXTURES / name, destination, dirs_exist_ok=True)
    venv.create(destination / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": destination / ".venv"}))
    for entry in Path(distribution("django").locate_file("")).iterdir():
        if entry.suffix != ".pth":
            (packages / entry.name).symlink_to(entry)
    return destination


def pnpm_env():
    """The variables with which a nursery finds pnpm."""
    path = os.pathsep.join([str(installed(_PNPM) / ".bin"), os.environ["PATH"]])
    return {"PATH": path, "npm_config_update_notifier": "false"}


def pnpm_project(destination):
    """A workspace, for a nursery under `pnpm_env()`. Its two Vite apps, web and admin, share a package."""
    source, env = FIXTURES / "pnpm-workspace", INSTALL_ENV | pnpm_env()

    def install(folder):
        shutil.copytree(source, folder / "workspace", dirs_exist_ok=True)
        command = ["pnpm", "install", "--no-frozen-lockfile", "--store-dir", folder / "store"]
        subprocess.run(command, cwd=folder / "workspace", env=env, check=True, timeout=300)

    cached = made_once([_PNPM, *sorted(path for path in source.rglob("*") if path.is_file())], install)
    # pnpm's links are relative, so in a copy they lead to the copy's own packages.
    return shutil.copytree(cached / "workspace", destination, symlinks=True, dirs_exist_ok=True)
