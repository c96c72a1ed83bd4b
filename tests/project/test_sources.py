"""nursery.toml, launch.json and Procfiles."""

import pytest
from msgspec.structs import replace

from actors.project.dotenv_files import left_to_framework
from actors.project.found import FoundService
from actors.project.nursery_toml import as_toml

LAUNCH = ".claude/launch.json"
TOML = """# The shop

[services.migrate]
cmd = "./migrate"
ready = "exit"

[services."the api"]
cmd = "./api \\"é\\" \\\\ $PORT"
dir = "api"
path = "/docs"
env = { WORKERS = 2, DEBUG = true, "a.b" = "$PORT_MIGRATE" }
envFile = "../.env"
ready = "http:/health"
after = "migrate"
keepAlive = true

[services.site]
kind = "static"
entry = "home.html"
"""
SAMPLES = {
    "nursery.toml": TOML,
    LAUNCH: '// ours\n\n{"configurations": [\n/* "a" */ {"name": "é // b", "program": "a.js",},\n]}\n',
    "Procfile": "# ours\n\nweb: ./serve é\nworker: ./work\n",
    "package.json": '{\n\n"scripts": {"dev": "vite"}}\n',
}


def test_nursery_toml_has_the_fields_of_register(shop):
    services = shop.write({"nursery.toml": TOML, "api/a": ""}).services()
    assert services["the api"] == FoundService(
        name="the api",
        cmd='./api "é" \\ $PORT',
        dir=str(shop.path / "api"),
        path="/docs",
        env={"WORKERS": "2", "DEBUG": "true", "a.b": "$PORT_MIGRATE"},
        env_file="../.env",
        ready="http:/health",
        after=("migrate",),
        keep_alive=True,
        origin="nursery.toml",
        declared=True,
    )
    assert (services["site"].kind, services["site"].entry) == ("static", "home.html")


@pytest.mark.parametrize("file", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_has_saved_reads_the_same(shop, file, encoding):
    plain = shop.write({file: SAMPLES[file], "api/a": ""}).found()
    assert shop.write({file: SAMPLES[file].replace("\n", "\r\n").encode(encoding)}).found() == plain


@pytest.mark.parametrize("file", [*SAMPLES, "site/index.html"])
def test_what_is_printed_reads_back_as_the_same_services(shop, file):
    def definitions(found):
        return [replace(it, origin="", declared=True, own_port=None) for it in found.services]

    found = shop.write({file: SAMPLES.get(file, ""), "api/a": "", ".env": ""}).found()
    again = shop.write({"nursery.toml": as_toml(found, shop.path)}).found()
    assert definitions(again) == definitions(found)
    assert {it.origin for it in again.services} == {"nursery.toml"}


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('command = "a"', "unknown key command; write cmd"),
        ('cwd = "a"', "write dir"),
        ('env_file = "a"', "write envFile"),
        ("keepalive = true", "write keepAlive"),
        ('depends_on = ["a"]', "write after"),
        ('raedy = "exit"', "write ready"),
        ("colour = 1", "the keys are kind, dir, cmd"),
        ("port = 3000", "use $PORT"),
        ("autoStart = true", "cannot set autoStart"),
        ('sandbox = { mode = "danger-full-access" }', "cannot set a policy"),
        ('ready = "soon"', "log:TEXT"),
        ('path = "docs"', "must start with /"),
        ('dir = "nursery.toml"', "is a file"),
        ('dir = "gone"', "does not exist"),
        ('after = ["apy"]', "it has api, web"),
        ('after = ["web"]', "web → web"),
        ("env = [1]", "env: Expected"),
        ('env = { "a=b" = "" }', "without ="),
        ('entry = "\\u0000"', "cannot be used"),
        ("entry = oops", "not valid TOML"),
    ],
)
def test_a_fault_in_nursery_toml_is_named_with_its_line(shop, line, fault):
    text = f'[services.api]\ncmd = "a"\nready = "port"\n[services.web]\ncmd = "b"\n{line}\n'
    refusal = shop.write({"nursery.toml": text}).refusal()
    assert refusal.startswith("nursery.toml, line 6: ")
    assert fault in refusal


@pytest.mark.parametrize(
    ("file", "content", "start"),
    [
        ("nursery.toml", "# later", "line 1: it names no service"),
        ("nursery.toml", '\n[service.web]\ncmd = "a"', "line 2: unknown key service"),
        ("nursery.toml", "\n[services.web]", "line 2: services.web: it needs either cmd"),
        ("nursery.toml", '[services]\nweb = "vite"', "line 2: services.web: this must be a table"),
        ("nursery.toml", '[services.web]\ncmd = """a\n', "line 2: not valid TOML"),
        (LAUNCH, '/*\n*/ {"configurations": [\n{"name" "a"}]}', "line 3: not valid JSON"),
        (LAUNCH, '{"configurations": [\n{"name": "a",\n"runtimeArgs": "dev"}]}', "line 3: runtimeArgs"),
        (LAUNCH, '{"configurations": [\n{"name": "a"}]}', "line 2: a needs runtimeExecutable"),
        (LAUNCH, "[]", "line 1: it must hold a JSON object"),
        ("Procfile.dev", "web: a\nweb: b", "line 2: there are two services named web"),
        ("Procfile.dev", "# ours\nnpm run dev", "line 2: this is not `name: command`"),
        ("Procfile.dev", b"web: a\nworker: caf\xe9", "line 2: this is not UTF-8"),
        ("web/package.json", '{\n"scripts": {},\n}', "line "),
        ("package.json", '{\n"name": "\\ud800"}', "line 2: "),
        ("pnpm-workspace.yaml", "packages:\n  - a\n b: [", "line 3: not valid YAML"),
    ],
)
def test_a_broken_file_gets_its_name_and_line(shop, file, content, start):
    assert shop.write({file: content, "index.html": ""}).refusal().startswith(f"{file}, {start}")


def test_a_command_of_nursery_toml_is_kept_as_it_is_written(shop):
    assert shop.write({"nursery.toml": '[services.web]\ncmd = "npx vite"'}).only().cmd == "npx vite"
    assert "use: npx vite --port $PORT" in shop.notes()


def test_launch_json_is_read_as_claude_code_documents_it(shop):
    configurations = [
        {
            "name": "web",
            "runtimeExecutable": "npm",
            "runtimeArgs": ["run", "dev"],
            "cwd": "${workspaceFolder}/w",
        },
        {"name": "api", "program": "my api.js", "args": ["$(id)"], "port": 8080, "autoPort": False},
        {"name": "files", "runtimeExecutable": "python3", "runtimeArgs": ["-m", "http.server", 8000]},
        {"name": "remote", "url": "https://app.localhost:3000"},
    ]
    shop.write({LAUNCH: {"version": "0.0.1", "autoVerify": False, "configurations": configurations}})
    services = shop.write({"w/package.json": {"scripts": {"dev": "vite"}}}).services()
    assert {name: (it.cmd, it.env, it.own_port) for name, it in services.items()} == {
        "web": ("npm run dev -- --port $PORT --strictPort", {}, 3000),
        "api": ("node 'my api.js' '$(id)'", {"PORT": "8080"}, 8080),
        "files": ("python3 -m http.server $PORT", {}, 3000),
    }
    assert services["web"].dir == str(shop.path / "w")
    assert "remote of .claude/launch.json has only a url" in shop.notes()


def test_in_a_procfile_web_is_waited_for_and_release_comes_first(shop):
    procfile = "web: env A=b bin/rails server -p 3000\nvite:bin/vite dev\nrelease: python migrate.py\nstray"
    shop.write({"Procfile.dev": procfile, ".env": "", ".venv/pyvenv.cfg": "", ".venv/bin/python": ""})
    assert {name: (it.cmd, it.ready, it.after, it.env_file) for name, it in shop.services().items()} == {
        "web": ("env A=b bin/rails server -p $PORT", "port", ("release",), ".env"),
        "vite": ("bin/vite dev", "start", ("release",), ".env"),
        "release": (".venv/bin/python migrate.py", "exit", (), ".env"),
    }
    assert "Procfile.dev, line 4" in shop.notes()


@pytest.mark.parametrize(
    ("procfile", "cmd", "ready"),
    [
        ("api: uvicorn a:app", "uvicorn a:app --port $PORT", "port"),
        ("web: a\napi: uvicorn a:app --port $PORT", "uvicorn a:app --port $PORT", "port"),
        ("web: a\napi: uvicorn a:app --port 9000", "uvicorn a:app --port 9000", "start"),
        ("api: go run ./worker", "go run ./worker", "start"),
    ],
)
def test_a_known_server_of_a_procfile_gets_its_port_unless_web_may_expect_another(shop, procfile, cmd, ready):
    api = shop.write({"Procfile.dev": procfile}).services()["api"]
    assert (api.cmd, api.ready) == (cmd, ready)


def test_a_procfile_needs_no_env_file(shop):
    assert shop.write({"Procfile": "web: a"}).only().env_file == ""


@pytest.mark.parametrize("line", ['ready = "exit"', "env = { A = 1 }", 'envFile = ".env"'])
def test_a_static_site_takes_no_field_of_a_command(shop, line):
    refusal = shop.write({"nursery.toml": f'[services.site]\nkind = "static"\n{line}'}).refusal()
    assert refusal.startswith(f"nursery.toml, line 3: services.site: {line.split()[0]} is for a command")


@pytest.mark.parametrize(
    ("line", "cmd"),
    [
        ("cd api && python a.py", "cd api && .venv/bin/python a.py"),
        ("cd jobs && exec python a.py", "cd jobs && exec ../.venv/bin/python a.py"),
        ("(cd jobs && make) && python a.py", "(cd jobs && make) && .venv/bin/python a.py"),
        ("cd jobs && make & python a.py", "cd jobs && make & .venv/bin/python a.py"),
        ("cd $APP && python a.py", "cd $APP && python a.py"),
        ("./manage.py mail", ".venv/bin/python ./manage.py mail"),
    ],
)
def test_the_environment_is_found_from_where_the_program_runs(shop, line, cmd):
    shop.write({f"{it}.venv/{file}": "" for it in ("", "api/") for file in ("pyvenv.cfg", "bin/python")})
    assert shop.write({"Procfile.dev": f"worker: {line}", "jobs/a.py": ""}).only().cmd == cmd


def test_without_web_a_program_that_listens_is_waited_for(shop):
    shop.write({"Procfile.dev": "api: node a.js\nmail: node b.js", "a.js": "app.listen(process.env.PORT)"})
    assert {name: it.ready for name, it in shop.services().items()} == {"api": "port", "mail": "start"}


@pytest.mark.parametrize(
    "files",
    [
        {"Procfile.dev": "ui: cd ui && vite\napi: uvicorn a:app"},
        {
            LAUNCH: {
                "configurations": [
                    {"name": "ui", "runtimeExecutable": "vite", "cwd": "ui"},
                    {"name": "api", "runtimeExecutable": "uvicorn", "port": 8000},
                ]
            }
        },
    ],
)
def test_a_declared_back_end_keeps_the_port_that_a_front_end_names(shop, files):
    shop.write(files | {"ui/package.json": {}, "ui/vite.config.js": "proxy: 'http://localhost:8000'"})
    assert shop.services()["api"].usual_port == 8000
    assert shop.write({"ui/vite.config.js": "process.env.PORT_API"}).services()["ui"].after == ("api",)


def test_a_no_break_space_in_a_command_is_pointed_out(shop):
    assert "web has a no-break space" in shop.write({"Procfile": "web: node\xa0a.js"}).notes()


@pytest.mark.parametrize(
    ("cmd", "left"),
    [
        ("next dev", "A B VITE_C VITE_D"),
        ("vite", "A VITE_C"),
        ("cd ui && next dev", "B"),
        ("./prepare && next dev", "A"),
        ("next dev --hostname $A", "B VITE_C VITE_D"),
        ("bin/rails server", ""),
        ("node worker.js", ""),
    ],
)
def test_a_framework_is_left_only_the_variables_that_it_loads_by_itself(shop, cmd, left):
    shop.write({".env.local": "A=1", "ui/.env.development": "B=1", "vite.config.js": "process.env.VITE_D"})
    names = ["A", "B", "VITE_C", "VITE_D", "NODE_OPTIONS"]
    assert left_to_framework(str(shop.path), cmd, names) == set(left.split())
