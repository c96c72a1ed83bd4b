"""The file operations that differ between systems: an open file's path and version, and sending a file."""

import errno
import os
import socket
import sys

from actors.runtime.files import open_for_reading

# Inode, size, mtime and ctime. A tool can set the mtime back, but not the ctime.
Version = tuple[int, int, int, int]
# Files and folders by location. A result that was computed from them is right while they keep their versions.
Dependencies = tuple[tuple[str, Version], ...]

# Lets a response's head share a packet with the start of its file.
MORE_FOLLOWS = int(getattr(socket, "MSG_MORE", 0))
# How much is read at a time without `sendfile`. The part that the socket does not accept is read again.
COPY_CHUNK = 256 * 1024
if sys.platform == "linux":
    _WITHOUT_ATIME = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOATIME


def send_by_copying(sock: socket.socket, descriptor: int, offset: int, count: int) -> int:
    """Sends up to `count` bytes of a file, and returns their number. 0 means that the file has ended."""
    data = read_at(descriptor, offset, min(count, COPY_CHUNK))
    return sock.send(data) if data else 0


def open_without_atime(location: str) -> int:
    """Open a file for reading. Updating its time of access would cost a write for each new file."""
    if sys.platform == "linux":
        try:
            return os.open(location, _WITHOUT_ATIME)
        except PermissionError:  # Only a file's owner may ask for that.
            pass
    return open_for_reading(location)


def unchanged(dependencies: Dependencies, known_versions: dict[str, Version]) -> bool:
    """Looks only at the locations that are not in `known_versions`, and adds them."""
    try:
        for location, version in dependencies:
            if location not in known_versions:
                known_versions[location] = version_of(location)
            if known_versions[location] != version:
                return False
    except OSError:
        return False
    return True


if sys.platform == "win32":
    import ctypes
    import msvcrt

    from actors.process.windows import api

    _LONGEST_PATH = 32768
    _EPOCH = 116_444_736_000_000_000  # The year 1970, in units of 100 ns since 1601.

    send_file = send_by_copying

    def read_at(descriptor: int, offset: int, count: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)

    def status_and_version(descriptor: int) -> tuple[os.stat_result, Version]:
        return os.fstat(descriptor), version_of(descriptor)

    def true_path(descriptor: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST_PATH)
        api.GetFinalPathNameByHandle(msvcrt.get_osfhandle(descriptor), path, _LONGEST_PATH, 0)
        return path.value.replace("\\", "/")

    def version_of(file: str | int) -> Version:
        """On Windows, `st_ctime` is the time of creation. Only an open file has the time of change."""
        if isinstance(file, str):
            descriptor = open_for_reading(file)
            try:
                return version_of(descriptor)
            finally:
                os.close(descriptor)
        status, times, handle = os.fstat(file), api.FileTimes(), msvcrt.get_osfhandle(file)
        api.GetFileInformationByHandleEx(
            handle, api.FILE_BASIC_INFO, ctypes.byref(times), ctypes.sizeof(times)
        )
        # FAT has no time of change, and reports 0.
        changed = (times.changed - _EPOCH) * 100 if times.changed else status.st_mtime_ns
        return status.st_ino, status.st_size, status.st_mtime_ns, changed

else:
    import fcntl

    def read_at(descriptor: int, offset: int, count: int) -> bytes:
        return os.pread(descriptor, count, offset)

    def status_and_version(descriptor: int) -> tuple[os.stat_result, Version]:
        status = os.fstat(descriptor)
        return status, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def true_path(descriptor: int) -> str:
        """The kernel's name for an open file. Swapping links cannot falsify it."""
        if sys.platform == "darwin":
            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
        return os.readlink(f"/proc/self/fd/{descriptor}")

    def version_of(file: str | int) -> Version:
        status = os.stat(file)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def send_file(sock: socket.socket, descriptor: int, offset: int, count: int) -> int:
        try:
            return os.sendfile(sock.fileno(), descriptor, offset, count)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shared and FUSE folders lack it.
                raise
        return send_by_copying(sock, descriptor, offset, count)
