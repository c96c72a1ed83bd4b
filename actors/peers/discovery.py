"""Each nursery posts its address in a file, and holds the lock beside it. A free lock is a dead nursery's."""

from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from actors.runtime.errors import Refusal
from actors.runtime.files import is_locked, try_lock, write_whole


class NoNursery(Refusal):
    """A service needs an owner to end with, and we start no daemon to be one."""

    def __init__(self) -> None:
        super().__init__(
            "no nursery is running; start DSH or an agent that has dsh-nursery mcp, "
            "or run dsh-nursery up or dev in another terminal"
        )


class Owner(msgspec.Struct, frozen=True, rename="camel"):
    """A nursery as people know it: by its host, such as `DSH web`. `pid` is the nursery's own."""

    host: str
    host_pid: int
    pid: int

    def __str__(self) -> str:
        return f"{self.host} (pid {self.host_pid})"


class Peer(msgspec.Struct, frozen=True):
    """Anybody who can read files has the `token`, so it opens only what the peer server lists."""

    id: str
    owner: Owner
    port: int
    token: str
    # Whether its host has introduced itself as DSH.
    dsh: bool = False

    def __str__(self) -> str:
        return f"the nursery (pid {self.owner.pid}) of {self.owner.host}"


class Posting:
    """A nursery's own address file. It counts until it is closed, or the process ends."""

    def __init__(self, directory: Path, nursery_id: str) -> None:
        self._path = directory / f"{nursery_id}.json"
        self._lock = ExitStack()

    def post(self, peer: Peer) -> None:
        """Raises `OSError`, as on a full disk, and can then be tried again."""
        # Readers look only at the locks of addresses that are posted, so this one is free or ours.
        if not is_locked(lock := self._path.with_suffix(".lock")):
            self._lock.enter_context(try_lock(lock))
        write_whole(self._path, msgspec.json.encode(peer))

    def close(self) -> None:
        self._lock.close()
        _discard(self._path)


def live_peers(directory: Path) -> list[Peer]:
    """DSH's come first, because only they can start a command that has a sandbox; then the oldest."""
    peers = []
    try:
        # Not `glob`, which takes a folder that it cannot open for an empty one.
        for path in sorted(directory.iterdir()) if directory.is_dir() else ():
            # It has just ended, or is another user's.
            with suppress(FileNotFoundError, PermissionError, msgspec.DecodeError):
                if path.suffix == ".json" and is_locked(path.with_suffix(".lock")):
                    peers.append(msgspec.json.decode(path.read_bytes(), type=Peer))
                elif path.suffix == ".json":
                    _discard(path)
    except OSError as error:
        raise Refusal(f"cannot look for nurseries in {directory}: {error.strerror}") from None
    return sorted(peers, key=lambda peer: not peer.dsh)


def _discard(posted: Path) -> None:
    for path in (posted, posted.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
