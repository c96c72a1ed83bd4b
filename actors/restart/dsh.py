"""What a restart asks of DSH's plugin. Each has a handler of the same name there."""

import msgspec

from actors.host.messages import HostRequest


class Dsh(msgspec.Struct, frozen=True, rename="camel"):
    """A DSH that runs our plugin. `origin` is that of its web server, if it has one."""

    pid: int
    boot_id: str
    profile: str = ""
    origin: str = ""
    can_exec: bool = False


class DescribeDsh(HostRequest[Dsh], frozen=True):
    """Answered once DSH has finished booting."""


class FailedPlugin(msgspec.Struct, frozen=True):
    """`name` is that of its module or package. `id` is that of its row, or else the name again."""

    id: str
    name: str
    cause: str


class ListFailedPlugins(HostRequest[tuple[FailedPlugin, ...]], frozen=True):
    """Those that did not load as DSH booted. What has been edited since does not count."""


class LoginUrl(HostRequest[str], frozen=True):
    """The address that DSH prints as it boots. It holds DSH's token."""


class Viewer(msgspec.Struct, frozen=True, rename="camel"):
    """The tab that the user has last looked at. `language` is empty if there has been none."""

    language: str = ""
    utc_offset_minutes: int | None = None


class DescribeViewer(HostRequest[Viewer], frozen=True):
    pass


class Activity(msgspec.Struct, frozen=True, rename="camel"):
    """The root sessions in which an agent is at work, and the time since any began or ended a turn."""

    busy: tuple[str, ...]
    idle_ms: int


class FlushSessions(HostRequest[Activity], frozen=True):
    """Write every session's log to disk, and then say who is at work."""


class ArmExec(HostRequest[None], frozen=True):
    """If SIGTERM comes within `seconds`, shut down, create the file `marker`, and become this program."""

    program: str
    argv: tuple[str, ...]
    env: dict[str, str]
    marker: str
    seconds: float


class AskUser(HostRequest[str], frozen=True):
    """Show a question card. Answered with what was typed or picked, which is empty if it was skipped."""

    call_id: str
    id: str
    header: str
    question: str
    options: tuple[str, ...]
    descriptions: tuple[str, ...]


class AskApproval(HostRequest[str], frozen=True):
    """Show an approval card. Answered with DSH's outcome, such as `allowed-once`."""

    call_id: str
    en: str
    zh: str
