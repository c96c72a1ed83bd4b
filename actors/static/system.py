"""What differs between systems: asking for a file's place and version, and sending from it."""

import errno
import os
import socket
import struct
import sys
from collections.abc import Callable

from actors.runtime.files import open_for_reading
from actors.static.entries import Version, Witnesses

# Sends up to `count` bytes from `offset` of an open file, and returns how many; 0 if the file ends there.
SendFile = Callable[[socket.socket, int, int, int], int]

# Lets a response's head share a packet with the start of its file.
MORE_FOLLOWS = int(getattr(socket, "MSG_MORE", 0))
# What one turn of the portable path reads. The part that the socket does not take is read again.
COPY_CHUNK = 256 * 1024


def send_by_copying(sock: socket.socket, descriptor: int, offset: int, count: int) -> int:
    data = read_at(descriptor, offset, min(count, COPY_CHUNK))
    return sock.send(data) if data else 0


def unchanged(witnesses: Witnesses) -> bool:
    try:
        for location, version in witnesses:
            if version_of(location) != version:
                return False
    except OSError:
        return False
    return True


if sys.platform == "win32":
    import ctypes
    import msvcrt

    from actors.process.windows import api

    _LONGEST_PATH = 32768
    _EPOCH = 116_444_736_000_000_000  # 1970, in a file time's units of 100 ns since 1601.

    RESET_ON_CLOSE = struct.pack("HH", 1, 0)
    send_file: SendFile = send_by_copying

    def read_at(descriptor: int, offset: int, count: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)

    def mode_and_version(descriptor: int) -> tuple[int, Version]:
        return os.fstat(descriptor).st_mode, version_of(descriptor)

    def true_path(descriptor: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST_PATH)
        api.GetFinalPathNameByHandle(msvcrt.get_osfhandle(descriptor), path, _LONGEST_PATH, 0)
        return path.value.replace("\\", "/")

    def version_of(file: str | int) -> Version:
        """Python's `st_ctime` is the time of creation here. Only an open file tells the time of change."""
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
        # FAT keeps none, and gives 0.
        changed = (times.changed - _EPOCH) * 100 if times.changed else status.st_mtime_ns
        return status.st_ino, status.st_size, status.st_mtime_ns, changed

else:
    import fcntl

    RESET_ON_CLOSE = struct.pack("ii", 1, 0)

    def read_at(descriptor: int, offset: int, count: int) -> bytes:
        return os.pread(descriptor, count, offset)

    def mode_and_version(descriptor: int) -> tuple[int, Version]:
        status = os.fstat(descriptor)
        return status.st_mode, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def true_path(descriptor: int) -> str:
        """The kernel's own name for an open file, which no swapping of links can falsify."""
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
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shared and FUSE folders.
                raise
        return send_by_copying(sock, descriptor, offset, count)
