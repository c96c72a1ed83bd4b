"""Reading Linux's `/proc`. Keepers use this, so it imports very little.

The files of a process that has ended read as empty. A lack of descriptors or memory raises `OSError`.
"""

import errno
import os

_GONE_OR_HIDDEN = (FileNotFoundError, ProcessLookupError, PermissionError)


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except _GONE_OR_HIDDEN:
        return b""


class Stat:
    """The fields of `/proc/PID/stat` that we use. Times are in clock ticks, memory in pages."""

    def __init__(self, pid: int, line: bytes) -> None:
        fields = line.rpartition(b") ")[2].split(maxsplit=36)
        self.pid = pid
        self.program = line.partition(b"(")[2].rpartition(b") ")[0].decode(errors="replace")
        # If only the main thread has exited, the process shows as a zombie but still runs.
        self.zombie = fields[0] in b"ZX" and int(fields[17]) <= 1
        self.parent, self.group = map(int, fields[1:3])
        self.cpu = sum(map(int, fields[11:15]))  # Includes the children that it has reaped.
        self.started = int(fields[19])
        self.resident = int(fields[21])
        self.is_thread = fields[35] == b"-1"  # A thread has no exit signal.


def stat(pid: int) -> Stat | None:
    line = read(f"/proc/{pid}/stat")
    return Stat(pid, line) if line else None


def all_processes() -> list[Stat]:
    return [found for name in os.listdir("/proc") if name.isdigit() and (found := stat(int(name)))]


def descendants(ancestors: list[int], among: list[Stat]) -> list[Stat]:
    """List descendants, parents first. `among` is needed because not every kernel lists children."""
    children: dict[int, list[Stat]] = {}
    for process in among:
        children.setdefault(process.parent, []).append(process)
    found = [child for pid in ancestors for child in children.pop(pid, ())]
    for process in found:
        found += children.pop(process.pid, ())
    return found


def possible_members(processes: list[Stat], since: float) -> list[Stat]:
    """Leaves out pids 0 and 1, this process, its ancestors, and every process that started before `since`."""
    outside, pid = {0, 1}, os.getpid()
    while pid not in outside:
        outside.add(pid)
        pid = process.parent if (process := stat(pid)) else 0
    return [process for process in processes if process.pid not in outside and process.started >= since]


def socket_inodes(pid: int) -> list[int]:
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except _GONE_OR_HIDDEN:
        return []
    inodes = []
    for descriptor in descriptors:
        try:
            target = os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise
            continue  # The descriptor has been closed, or its path is too long to read.
        if target.startswith("socket:["):
            inodes.append(int(target[8:-1]))
    return inodes


def last_pid() -> int:
    """The pid that the kernel assigned most recently."""
    return int(read("/proc/loadavg").split()[-1])


def boot_id() -> str:
    """Empty on a system without `/proc`."""
    return read("/proc/sys/kernel/random/boot_id").decode().strip()
