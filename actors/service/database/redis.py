"""Redis, or Valkey, as a worktree's service."""

import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from actors.model.builtin import HOST
from actors.runtime.files import write_durably
from actors.service.database.server import Expected, environment, major_version, version_of_program

_VERSION, _PID = "version", "pid"
_SETTINGS = (
    f"bind {HOST}",
    f"pidfile {_PID}",
    # Each write is in the file before it is answered, so SIGKILL loses nothing.
    "appendonly yes",
    'save ""',
    # Plain commands, which a server of another minor version, or the other of Redis and Valkey, can read.
    "aof-use-rdb-preamble no",
)
# Without a password, any program on this machine could use these to write files or run code.
_DANGEROUS = ("CONFIG", "DEBUG", "MODULE", "REPLICAOF", "SLAVEOF", "MIGRATE")


class Redis:
    stop_signal: int = signal.SIGTERM

    def __init__(self, program: str, expected: Expected) -> None:
        self._program = program
        self._expected = expected

    @staticmethod
    def version_of_data(data: Path) -> int:
        return major_version((data / _VERSION).read_text(errors="replace"))

    @staticmethod
    def can_open(data_version: int, server_version: int) -> bool:
        return data_version <= server_version

    def create(self, data: Path) -> None:
        write_durably(data / _VERSION, b"%d\n" % version_of_program(self._program))

    def start(self, data: Path) -> subprocess.Popen[bytes]:
        self.create(data)  # A newer server converts the data.
        (data / _PID).unlink(missing_ok=True)
        expected, lines = self._expected, [*_SETTINGS, f"port {self._expected.port}"]
        if expected.password:
            lines.append(f"requirepass {_quoted(expected.password)}")
            rules = f"on {_quoted('>' + expected.password)} allkeys allchannels allcommands"
            lines += (f"user {_quoted(user)} {rules}" for user in expected.users if user != "default")
        else:
            lines += (f'rename-command {command} ""' for command in _DANGEROUS)
        # The settings go to its input, because arguments show in `ps`.
        server = subprocess.Popen([self._program, "-"], stdin=subprocess.PIPE, cwd=data, env=environment())
        assert server.stdin
        with suppress(BrokenPipeError), server.stdin:
            server.stdin.write("\n".join([*lines, ""]).encode())
        return server

    def accepts_queries(self, data: Path) -> bool:
        # It writes this file once it listens. Until then, whatever answers on the port is somebody else's.
        if not (data / _PID).exists():
            return False
        password = self._expected.password
        commands = [f"AUTH {_quoted(password)}", "PING"] if password else ["PING"]
        with suppress(OSError), socket.create_connection((HOST, self._expected.port), timeout=5) as server:
            server.sendall("".join(f"{command}\r\n" for command in commands).encode())
            with server.makefile("rb") as answers:
                return [answers.readline() for _ in commands][-1] == b"+PONG\r\n"
        return False


def _quoted(text: str) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode(errors="replace")) + '"'
