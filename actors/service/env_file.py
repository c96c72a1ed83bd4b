"""A service's `envFile`. No message here quotes it, since its values are secrets."""

import io
import os
import sys
from collections.abc import Mapping

import trio

from actors.process.shell import shell_command
from actors.process.tree import Command, Containment
from actors.registry.rows import Row
from actors.runtime.errors import Cause, Refusal

# No system lets a command have much more in its environment.
MAX_BYTES = 1 << 20
# A password manager serves the file through a pipe, after asking the user.
PATIENCE = 60.0

_PRINT = 'type "%NURSERY_ENV_FILE%"' if sys.platform == "win32" else 'exec cat -- "$NURSERY_ENV_FILE"'

UNREADABLE = Cause("env-file-unreadable", "cannot read its envFile {file}: {detail}", "envFile")


def env_file_of(row: Row) -> str:
    return os.path.join(row.dir, os.path.expanduser(row.env_file))


def reading_command(path: str) -> Command:
    """For the service's own sandbox. We ourselves could read what it may not, such as our environment."""
    env = {"NURSERY_ENV_FILE": path, "PATH": os.defpath, "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    return shell_command(_PRINT, os.path.abspath(os.sep), env, grace=0)


async def read_env_file(path: str, command: Command, containment: Containment) -> bytes:
    content, reading = bytearray(), trio.move_on_after(PATIENCE)

    def collect(data: bytes) -> None:
        content.extend(data)
        if len(content) > MAX_BYTES:
            reading.cancel()

    cause = f"it was not written within {PATIENCE:g} s"
    with reading:
        async with containment.contain(command, collect) as tree:
            failed = (await tree.wait_ended()).code != 0
        cause = _why_unreadable(path) if failed else ""
    if len(content) > MAX_BYTES:
        cause = f"it is larger than {MAX_BYTES >> 20} MiB"
    if cause:
        raise Refusal(UNREADABLE(file=path, detail=cause))
    return bytes(content)


def parse_env_file(
    path: str, content: bytes, base: Mapping[str, str], own: Mapping[str, str]
) -> dict[str, str]:
    """`${NAME}` is filled in as the command will see it, and never from the nursery's own environment."""
    from dotenv.parser import parse_stream  # Few services need it.
    from dotenv.variables import parse_variables

    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"its envFile {path} is not UTF-8; save it as that") from None
    found: dict[str, str] = {}
    known, size = {**base, **own}, 0
    for binding in parse_stream(io.StringIO(text, newline=None)):
        written = binding.original.string
        line = binding.original.line + written[: -len(written.lstrip())].count("\n")
        if binding.error or "\0" in written or "=" in (binding.key or ""):
            raise Refusal(f"line {line} of its envFile {path} is not NAME=value")
        if binding.key and binding.value is not None and binding.key not in own:
            parts = [it.resolve(known) for it in parse_variables(binding.value)]
            if (size := size + sum(map(len, parts))) > MAX_BYTES:
                raise Refusal(f"by line {line} its envFile {path} expands to more than {MAX_BYTES >> 20} MiB")
            found[binding.key] = known[binding.key] = "".join(parts)
    return found


def _why_unreadable(path: str) -> str:
    """What the reader has printed may begin with the file's content."""
    if not os.path.exists(path):
        return "there is no such file"
    return "it is a directory" if os.path.isdir(path) else "permission denied, or its sandbox hides it"
