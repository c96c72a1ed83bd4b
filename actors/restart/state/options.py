"""The settings of a restart, with their defaults. `config.py` reads them from what people write."""

from typing import Literal

import msgspec

MAX_DELAY = 3600

Fallback = Literal["ask-later", "cancel", "now"]


class Options(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    enabled: bool = True
    announce_to_agent: bool = True
    state_dir: str = ""
    session_root: str = ""
    health_url: str = ""

    reason: str = ""
    delay_seconds: int = 20
    quiet_seconds: int = 4
    max_wait_seconds: int = 180
    grace_seconds: int = 8
    health_seconds: int = 120
    relaunch_command: str = ""
    dry_run: bool = False
    force: bool = False

    confirm: bool = False
    confirm_fallback: Fallback = "ask-later"
    confirm_timeout_ms: int = 90_000

    resume: bool = True
    continue_prompt: str = ""
    resume_after_restart: bool = True
    resume_delay_ms: int = 8000
    resume_retries: int = 6
    resume_retry_delay_ms: int = 3000
    quiet: bool = False

    roll_back: bool = True
    max_restarts: int = 5
    restart_window_seconds: int = 600
