"""How a host was launched, and how it is launched again: as a new process, or in place."""

import os
import re
import signal
import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

import psutil

from actors.process.identity import alive, started
from actors.restart.state.job import Plan
from actors.runtime.errors import Refusal

# For rounding, and for the plans of earlier versions, whose start time moves a little with the clock.
START_TOLERANCE = 1.0
# Only the end of a host's output explains its failure.
OUTPUT_READ = 64 << 10
# Ctrl-C, a closed terminal or `kill`, each as a signal and as the exit code of a program that handles it.
# The last is Ctrl-C on Windows.
QUIT_CODES = {code for it in (signal.SIGINT, signal.SIGTERM, 1) for code in (-it, 128 + it)} | {0xC000013A}

_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 8
_PIDFD_INFO = struct.Struct("Q52xi")

# DSH's own executables, and the script of a DSH that Node runs.
_PROGRAM = re.compile(
    r"(?:^|[/\\])(?:dsh|deepseek-harness-sdk-runtime-[a-z]+-[a-z]+\d+)(?:\.exe)?$", re.IGNORECASE
)
_NODE = re.compile(r"(?:^|[/\\])node(?:js)?(?:\.exe)?$", re.IGNORECASE)
_SCRIPT = re.compile(r"(?:^|[/\\])dsh$|[/\\]@deepseek-ai[/\\]dsh[/\\]lib[/\\]bin\.js$")
# These describe the DSH in whose terminal the host was started.
_NOT_PASSED_ON = ("DSH_SESSION_ID", "DSH_WEB_URL", "DSH_SHELL")


@dataclass(frozen=True)
class Launch:
    """`env` holds secrets, so a launch is never stored."""

    program: str
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str] = field(repr=False)


def launcher(argv: list[str]) -> list[str] | None:
    """The start of a command line that stands for `dsh`, if it is DSH's."""
    if argv and _PROGRAM.search(argv[0]):
        return argv[:1]
    script = next((number for number, word in enumerate(argv) if number and word[:1] != "-"), 0)
    return argv[: script + 1] if script and _NODE.search(argv[0]) and _SCRIPT.search(argv[script]) else None


def target_of(plan: Plan) -> psutil.Process | None:
    """None if it has ended, even if its pid lives on."""
    try:
        process = psutil.Process(plan.target_pid)
        date = process.create_time() if plan.clock_offset is None else started(process) + plan.clock_offset
        same = abs(date - plan.target_started) <= START_TOLERANCE
    except psutil.NoSuchProcess:
        return None
    return process if same and alive(process) else None


def launch_of(plan: Plan) -> Launch:
    """The environment is the one that the target was given, so that an edit of a `.env` file takes effect."""
    try:
        if (target := target_of(plan)) is None:
            raise psutil.NoSuchProcess(plan.target_pid)
        env = {name: value for name, value in target.environ().items() if name not in _NOT_PASSED_ON}
    except (psutil.Error, SystemError):  # The latter is macOS's word for one that is exiting.
        raise Refusal(f"pid {plan.target_pid} has ended, or belongs to another user") from None
    # A path follows an update that has moved a link. A bare name is not looked up again: PATH may lead
    # into a workspace, where a sandboxed command can write.
    named = os.path.join(plan.working_directory, first := plan.relaunch_argv[0])
    program = named if os.path.dirname(first) and os.path.isfile(named) else plan.target_exe
    return Launch(program, plan.relaunch_argv, plan.working_directory, env)


class Launched:
    """Its output goes to a file without a name, because DSH prints its login token."""

    def __init__(self, launch: Launch, output: IO[bytes]) -> None:
        self._output = output
        output.seek(0)
        output.truncate()
        argv: str | tuple[str, ...] = launch.argv
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            if launch.argv[1:-1] == ("/d", "/s", "/c"):  # `cmd.exe` takes the rest of its line as it stands.
                argv = f'{subprocess.list2cmdline(launch.argv[:-1])} "{launch.argv[-1]}"'
        else:
            flags = 0
        self._child = subprocess.Popen(
            argv,
            executable=launch.program,
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=flags,
        )
        self.process = psutil.Process(self._child.pid)

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def exit_code(self) -> int | None:
        return self._child.poll()

    def output(self) -> bytes:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - OUTPUT_READ))
        return self._output.read()


class InPlace:
    """It is not our child, and its output goes where it always went."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self._pidfd: int | None = None
        if sys.platform == "linux":
            from actors.process.linux.pidfd import Pidfd

            with suppress(OSError, Refusal):
                self._pidfd = Pidfd(process.pid).descriptor

    def has_ended(self) -> bool:
        return not alive(self.process)

    def exit_code(self) -> int | None:
        """Negative for a signal, and None if that cannot be known."""
        if sys.platform != "linux" or self._pidfd is None or not self.has_ended():
            return None
        import fcntl

        # The kernel shows it in /proc until the parent has collected it, and since 6.15 to a pidfd after.
        with suppress(OSError, psutil.Error), open(f"/proc/{self.process.pid}/stat", "rb") as stat:
            status = int(stat.read().split()[-1])
            if self.process.is_running():
                return os.waitstatus_to_exitcode(status)
        with suppress(OSError):
            info = fcntl.ioctl(self._pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
            given, status = _PIDFD_INFO.unpack(info)
            if given & _PIDFD_INFO_EXIT:
                return os.waitstatus_to_exitcode(status)
        return None

    def output(self) -> bytes:
        return b""


Boot = Launched | InPlace
