"""A migration reaches only the permitted ports and the worktree's files, wherever its address comes from.

A listening socket stands for the database that setup did not make. No test lets anything connect to it.
"""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from actors.project.setup import guarding
from actors.project.setup.guarding import REFUSAL_CODE, REFUSAL_PREFIX
from tests.support.npm import installed, made_once
from tests.support.processes import FIXTURES, require

GUARDS = Path(guarding.__file__).with_name("guards")
# Nothing listens here.
OUR_PORT = 9
OURS = f"postgresql://u:p@127.0.0.1:{OUR_PORT}/shop"


@pytest.fixture
def foreign():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
        assert not select.select([listener], [], [], 0)[0], "something has connected"


@pytest.fixture
def tree(tmp_path):
    (tree := tmp_path / "worktree").mkdir()
    (tmp_path / "outside").mkdir()
    (tree / "linked").symlink_to(tmp_path / "outside")
    (tree / "dangling.db").symlink_to(tmp_path / "outside/new.db")
    (tmp_path / "shared.db").touch()
    (tree / "hard.db").hardlink_to(tmp_path / "shared.db")
    yield tree
    assert (list((tmp_path / "outside").iterdir()), (tmp_path / "shared.db").stat().st_size) == ([], 0)


def refused(tree, files, *argv, **env):
    """The address that the guard has refused, or None if the migration has succeeded."""
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    env |= {"NURSERY_WORKTREE": str(tree), "NURSERY_DATABASE_PORTS": str(OUR_PORT), "CHECKPOINT_DISABLE": "1"}
    run = subprocess.run(argv, cwd=tree, env=os.environ | env, capture_output=True, text=True, timeout=60)
    assert run.returncode in (0, REFUSAL_CODE), run.stdout + run.stderr
    return run.stderr.rpartition(REFUSAL_PREFIX)[2].strip() if run.returncode else None


def python(tree, files, *call, **env):
    """Run a migration with the tests' Python, and with Alembic and the drivers from the cache."""
    requirements = FIXTURES / "drivers/requirements.txt"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "-r", requirements, "--target"]
    packages = made_once([requirements], lambda folder: subprocess.run([*install, folder], check=True))
    return refused(tree, files, sys.executable, GUARDS / "guard.py", *call, PYTHONPATH=str(packages), **env)


def sqlite(name):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": name}


def postgres(port="", **options):
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "a",
        "HOST": "127.0.0.1",
        "PORT": port,
    } | options


def django(tree, databases, operation="pass", **env):
    files = {
        "manage.py": (FIXTURES / "django-notes/manage.py").read_text(),
        "notes/settings.py": f"INSTALLED_APPS = ['notes']\nDATABASES = {databases!r}",
        "notes/migrations/__init__.py": "",
        "notes/migrations/0001.py": "import psycopg, psycopg2, socket\n"
        "from django.db import connections, migrations\n"
        f"def run(*_):\n    {operation}\n"
        "class Migration(migrations.Migration):\n    operations = [migrations.RunPython(run)]",
    }
    return python(tree, files, "manage.py", "migrate", **env)


def test_django_migrates_a_file_in_the_worktree(tree):
    assert django(tree, {"default": sqlite("db.sqlite3")}) is None
    assert (tree / "db.sqlite3").stat().st_size


@pytest.mark.parametrize("name", ["linked/db.sqlite3", "dangling.db", "hard.db", "file:../outside/a.db"])
def test_django_migrates_no_file_that_is_reached_from_outside(tree, name):
    assert django(tree, {"default": sqlite(name)})


def test_django_reaches_no_server_of_its_settings_or_of_the_hosts_variables(tree, foreign):
    assert django(tree, {"default": postgres(foreign)}) == f"127.0.0.1:{foreign}"
    assert django(tree, {"default": postgres()}, PGPORT=str(foreign)) == f"127.0.0.1:{foreign}"
    assert django(tree, {"default": postgres(OUR_PORT, OPTIONS={"hostaddr": "127.0.0.2"})}) == "127.0.0.2:9"


@pytest.mark.parametrize(
    "operation",
    [
        "connections['second'].cursor()",
        "psycopg.connect('postgresql://127.0.0.1:{port}/a')",
        "psycopg2.connect(host='127.0.0.1', port={port})",
        "socket.create_connection(('127.0.0.1', {port}))",
    ],
)
def test_a_data_migration_reaches_no_second_database(tree, foreign, operation):
    databases = {"default": sqlite("db.sqlite3"), "second": postgres(foreign)}
    assert django(tree, databases, operation.format(port=foreign)) == f"127.0.0.1:{foreign}"


def test_alembic_is_judged_by_the_url_that_its_script_ends_up_with(tree, foreign):
    def alembic(url):
        script = f"import sqlalchemy\nsqlalchemy.create_engine({url!r}).connect().close()"
        files = {
            "alembic.ini": "[alembic]\nscript_location = db\nsqlalchemy.url = sqlite:///a.db",
            "db/env.py": script,
        }
        return python(tree, files, "-m", "alembic", "upgrade", "head")

    assert alembic("sqlite:///a.db") is None
    assert alembic(f"postgresql+psycopg://127.0.0.1:{foreign}/a") == f"127.0.0.1:{foreign}"


def node(tree, fixture, files, *call, **env):
    if not (tree / "node_modules").exists():
        (tree / "node_modules").symlink_to(installed(FIXTURES / fixture / "package.json"))
    return refused(tree, files, require("node"), GUARDS / "guard.cjs", *call, **env)


def test_drizzle_is_judged_by_the_config_that_it_loads(tree, foreign):
    def drizzle(url, dialect="postgresql"):
        config = f"""import "./base"; require("dotenv").config({{ override: true }});
            export default {{ dialect: "{dialect}", dbCredentials: {{ url: process.env.DATABASE_URL }} }}"""
        base = f'export default {{ dialect: "postgresql", dbCredentials: {{ url: "{OURS}" }} }}'
        files = {"drizzle.config.ts": config, "base.ts": base, ".env": f"DATABASE_URL={url}"}
        return node(tree, "drizzle-notes", files, "drizzle-kit", "migrate", DATABASE_URL=OURS)

    assert drizzle(f"postgres://127.0.0.1:{foreign}/a") == f"127.0.0.1:{foreign}"
    assert drizzle(f"{OURS}?port={foreign}") == f"127.0.0.1:{foreign}"
    assert drizzle("file:dangling.db", "sqlite") == str(tree.parent / "outside/new.db")


@pytest.mark.exhaustive
def test_prisma_is_judged_by_the_url_that_its_engine_gets(tree, foreign):
    def prisma(provider, url):
        source = f'datasource db {{\nprovider = "{provider}"\nurl = env("URL")\ndirectUrl = "{url}"\n}}'
        files = {"prisma/schema.prisma": f"{source}\nmodel Note {{\nid Int @id\n}}"}
        return node(tree, "prisma", files, "prisma", "db", "push", URL=url if provider == "sqlite" else OURS)

    assert prisma("sqlite", "file:../dev.db") is None
    assert prisma("sqlite", "file:../linked/dev.db") == str(tree.parent / "outside/dev.db")
    assert prisma("postgresql", f"postgresql://u@127.0.0.1:{foreign}/a") == f"127.0.0.1:{foreign}"
    assert prisma("postgresql", f"{OURS}?host=127.0.0.2") == "127.0.0.2:9"


@pytest.mark.exhaustive
def test_rails_is_judged_by_each_connection(tree, foreign):
    def rails(settings):
        files = {
            "config.ru": "",
            "config/application.rb": 'require "rails"\nrequire "active_record/railtie"\n'
            "class Shop < Rails::Application\n  config.eager_load = false\nend",
            "config/environment.rb": "Rails.application.initialize!",
            "config/database.yml": f"development: {settings}",
            "db/migrate/1_notes.rb": "class Notes < ActiveRecord::Migration[6.1]\n"
            "  def change = create_table(:notes)\nend",
        }
        require("rails")
        return refused(tree, files, require("ruby"), GUARDS / "guard.rb")

    assert rails("{adapter: sqlite3, database: db/dev.sqlite3}") is None
    assert b"notes" in (tree / "db/dev.sqlite3").read_bytes()
    assert rails("{adapter: sqlite3, database: dangling.db}") == str(tree.parent / "outside/new.db")
    assert rails(f"{{url: 'postgresql://127.0.0.1:{foreign}/a'}}") == f"127.0.0.1:{foreign}"
