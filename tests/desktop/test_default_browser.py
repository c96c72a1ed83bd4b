"""`open` gives a named URL only to a browser that resolves it."""

import plistlib

import pytest

from actors.desktop.opening import browser_resolves_names


def choices(browser):
    mail = {"LSHandlerURLScheme": "mailto", "LSHandlerRoleAll": "com.google.chrome"}
    handlers = [mail, {"LSHandlerURLScheme": "http", "LSHandlerRoleAll": browser}]
    return plistlib.dumps({"LSHandlers": handlers if browser else [mail]}, fmt=plistlib.FMT_BINARY)


@pytest.mark.parametrize(
    ("content", "resolves"),
    [
        (choices("com.google.Chrome"), True),
        (choices("org.mozilla.firefox"), True),
        (choices("com.apple.safari"), False),
        (choices("com.kagi.kagimacos"), False),
        (choices(None), False),
        (b"<?xml version='1.0'?><plist", False),
        (None, False),
    ],
    ids=["Chrome", "Firefox", "Safari", "other WebKit", "no choice", "damaged", "no file"],
)
def test_on_macos_the_users_choice_of_a_browser_decides(tmp_path, content, resolves):
    folder = tmp_path / "Library/Preferences/com.apple.LaunchServices"
    folder.mkdir(parents=True)
    if content:
        (folder / "com.apple.launchservices.secure.plist").write_bytes(content)
    assert browser_resolves_names("darwin", tmp_path) is resolves
    assert browser_resolves_names("linux", tmp_path)
