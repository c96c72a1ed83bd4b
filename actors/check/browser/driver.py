"""The program that runs the browser: `driver BROWSER [--no-sandbox]`. It serves one connection, and ends.

A contained tree has no input, so the commands come through a loopback socket. Any local program can connect
to that socket, but the secret that it must send is only in the driver's output. The browser itself is driven
through pipes, and has no debugging port.
"""

import asyncio
import json
import os
import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
from playwright.async_api import Browser, Error, Playwright, async_playwright

from actors.check.browser.protocol import MAX_MESSAGE, Broken, Command, Hello, Open, Reply
from actors.check.browser.tab import Tab
from actors.check.browser.window import Window

CLOSE_TIMEOUT = 2.0
FOLDER_PREFIX = "dsh-nursery-check-"

# On Windows, Chrome tries to log on with an empty password unless its profile has the result of a try that is
# newer than the password. Each failure counts towards locking the user's account.
_LOCAL_STATE = {"password_manager": {"os_password_blank": False, "os_password_last_changed": str(2**63 - 1)}}
# Chrome reads only the last list of disabled features, so this list replaces Playwright's.
_DISABLED_FEATURES = (
    # On macOS, Chrome copies its app as it starts, and deletes the copy only if it ends normally.
    "MacAppCodeSignClone",
    # Playwright depends on these.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "AvoidCorsURLLoaderRestartOnRedirect", "PaintHolding"),
    *("DestroyProfileOnBrowserClose", "ThirdPartyStoragePartitioning", "TcpPortRandomizationWin"),
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable"),
    *("msForceBrowserSignIn", "msEdgeUpdateLaunchServicesPreferredVersion"),
    # These would talk to other machines.
    *("AimEnabled", "AutofillServerCommunication", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch", "Translate"),
    # These would start processes that a check does not use.
    *("LensOverlay", "SpareRendererForSitePerProcess", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
)

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def main(program: str, *flags: str) -> None:
    # An orphan is no longer among our descendants, so each process is noted while its parent lives.
    family: set[psutil.Process] = set()

    def note_family() -> None:
        for parent in (psutil.Process(), *(member for member in family if _is_orphan(member, family))):
            with suppress(psutil.Error):
                family.update(parent.children(recursive=True))

    def end(*_: object) -> None:
        note_family()
        _kill(family)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    with _temporary_folder() as folder:
        signal.signal(signal.SIGTERM, end)
        try:
            playwright = await async_playwright().start()
            launch = asyncio.create_task(_launch(playwright, program, folder, flags))
            while not launch.done():
                await asyncio.wait([launch], timeout=0.05)
                note_family()
            browser = launch.result()
            await _serve(browser, *await _accept_nursery())
            await asyncio.wait_for(browser.close(), CLOSE_TIMEOUT)
        except Exception as error:  # noqa: BLE001  # Playwright raises a bare `Exception` if its Node dies.
            print(_reason(error), flush=True)
        finally:
            end()


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    """The folder for the profile, and for every other file of Playwright and the browser."""
    # /dev/shm is faster, and is the only writable place in a read-only sandbox.
    parent = Path("/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir())
    if sys.platform == "win32":
        # Windows kills a tree without warning. A file that is open cannot be deleted there.
        for marker in parent.glob(f"{FOLDER_PREFIX}*/in-use"):
            with suppress(OSError):
                marker.unlink()
                shutil.rmtree(marker.parent)
    folder = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=parent))
    names = ["TMPDIR", "TMP", "TEMP", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"]
    if sys.platform == "linux":
        names.append("HOME")
    os.environ.update(dict.fromkeys(names, str(folder)))
    with open(folder / "in-use", "wb"):
        yield folder


async def _accept_nursery() -> Connection:
    secret = secrets.token_hex(32)
    accepted: asyncio.Queue[Connection] = asyncio.Queue()

    async def greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            if secrets.compare_digest(await reader.readexactly(len(secret)), secret.encode()):
                return accepted.put_nowait((reader, writer))
        return writer.close()

    server = await asyncio.start_server(greet, "127.0.0.1", 0, limit=MAX_MESSAGE)
    print(msgspec.json.encode(Hello(server.sockets[0].getsockname()[1], secret)).decode(), flush=True)
    connection = await accepted.get()
    server.close()
    return connection


async def _launch(playwright: Playwright, program: str, folder: Path, flags: tuple[str, ...]) -> Browser:
    """Only a persistent context can be given a profile. Pages open in a private context beside it."""
    (profile := folder / "profile").mkdir()
    (profile / "Local State").write_text(json.dumps(_LOCAL_STATE), encoding="utf-8")
    context = await playwright.chromium.launch_persistent_context(
        profile,
        executable_path=program,
        chromium_sandbox="--no-sandbox" not in flags,
        args=["--disable-gpu", f"--disable-features={','.join(_DISABLED_FEATURES)}"],
        handle_sigterm=False,
    )
    assert context.browser is not None
    return context.browser


async def _serve(browser: Browser, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    tab: Tab | None = None

    async def answer(command: Command) -> Reply:
        nonlocal tab
        if isinstance(command, Open) and command.storage is not None:
            if tab:
                await tab.window.context.close()
            tab = Tab(await Window.create(browser, command.storage, command.viewport))
        assert tab is not None
        return await tab.answer(command)

    line = await reader.readline()
    while line:
        work = asyncio.create_task(answer(msgspec.json.decode(line, type=Command)))
        following = asyncio.create_task(reader.readline())
        await asyncio.wait([work, following], return_when=asyncio.FIRST_COMPLETED)
        if not work.done():  # The nursery has hung up, so the step must not be done.
            work.cancel()
            return
        try:
            # A page's string may hold half a surrogate pair, which UTF-8 cannot.
            reply = json.dumps(msgspec.to_builtins(work.result()), ensure_ascii=False)
        except Error as error:
            reply = msgspec.json.encode(Broken(_reason(error))).decode()
        writer.write(reply.encode(errors="replace") + b"\n")
        line = await following


def _reason(error: Exception) -> str:
    """If a launch fails, Playwright's message quotes the browser's own last words."""
    lines = (error.message if isinstance(error, Error) else repr(error)).splitlines() or [""]
    printed = [line.partition("[err] ")[2] for line in lines if "[err] " in line]
    return (printed[-1] if printed else lines[0].partition(": ")[2] or lines[0])[:200]


def _is_orphan(process: psutil.Process, family: set[psutil.Process]) -> bool:
    with suppress(psutil.Error):
        return (parent := process.parent()) not in family and parent != psutil.Process()
    return False


def _kill(family: set[psutil.Process]) -> None:
    """A browser that ends at its own pace would write to the profile after that has been deleted."""
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(family, timeout=0.2)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
