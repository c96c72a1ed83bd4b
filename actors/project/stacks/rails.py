"""Ruby on Rails."""

from actors.project import shell
from actors.project.folder import Folder
from actors.project.frameworks import RUBY, WEB, Framework, Reload
from actors.project.stacks.stack import App, Stack, Step

_FRAMEWORKS = (
    Framework(
        "Rails",
        ("rails server", "rails s", "puma"),
        3000,
        Reload(
            "in place",
            WEB + RUBY,
            lag=0.1,
            read_once=(".env*", "config/application.rb", "config/environments/dev*", "config/initializers/*"),
        ),
        reads_variable=True,
        dotenv_prefix="",
    ),
)


def _find(folder: Folder) -> list[App]:
    if not (folder.has("bin/rails") and folder.has("config.ru")):
        return []
    cmd = "ruby bin/rails server" if shell.WINDOWS else "bin/rails server"
    install = _install(folder)
    return [App(folder, cmd, "bin/rails", install=install.typed if install else None)]


def _install(folder: Folder) -> Step | None:
    return None if folder.has("Gemfile.lock") else Step(folder, "bundle install")


STACK = Stack(name="Rails", manifests=("Gemfile",), frameworks=_FRAMEWORKS, find=_find, install=_install)
