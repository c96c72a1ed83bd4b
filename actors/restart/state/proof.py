"""How a caller shows that no sandbox holds it: it writes a file where a sandboxed command cannot.

Such a command can read any file and call any nursery. So the file is named by the digest of a secret, and the
secret itself goes only over the connection.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from actors.runtime.errors import Refusal
from actors.settings import Settings


@contextmanager
def proving(settings: Settings) -> Iterator[str]:
    secret = secrets.token_urlsafe(32)
    try:
        _file(settings, secret).touch(0o600, exist_ok=False)
    except OSError as error:
        raise Refusal(
            f"cannot write to {settings.peer_dir} ({error.strerror}); run this yourself, outside any sandbox"
        ) from None
    try:
        yield secret
    finally:
        _file(settings, secret).unlink(missing_ok=True)


def use_up(settings: Settings, secret: str) -> None:
    try:
        _file(settings, secret).unlink()
    except OSError:
        raise Refusal("only the user may have this; they can run dsh-nursery self-restart login") from None


def _file(settings: Settings, secret: str) -> Path:
    return settings.peer_dir / f"{hashlib.sha256(secret.encode()).hexdigest()}.proof"
