"""What a project's source says about databases: the variables that it reads, with defaults, and fixed URLs.

The source is searched and not parsed, so that one set of patterns serves every language.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from actors.project.databases.variables import DOTENV_FILES, EXAMPLES
from actors.project.folder import Folder
from actors.project.walk import walk

# The files nearest to the top come first, and settings are seldom deep.
MAX_ENTRIES, MAX_SOURCES = 6000, 200
MAX_PARTS, MAX_PART_DEPTH = 100, 3

MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "Pipfile", "Gemfile", "go.mod", "mix.exs")

_SOURCE = re.compile(
    r"\.(?:py|[cm]?[jt]s|rb|go|rs|exs|prisma)$|^(?:alembic\.ini|database\.yml|package\.json)$"
)
# The files in which a migration finds its database come first, and then those in which an app may.
_LIKELY = (
    re.compile(
        r"settings|\.prisma|prisma\.config|drizzle\.config|alembic|env\.py|database\.yml|migrate\.|package\.json"
    ),
    re.compile(
        r"conf|\benv|\bdb\b|database|prisma|drizzle|knex|data.?source|redis|celery|queue|cache|initializers"
        r"|(?:^|/)(?:app|main|server|index|worker|manage|wsgi|models|__init__)\.\w+$",
        re.IGNORECASE,
    ),
)
_NOT_THE_APP = re.compile(
    r"(?:^|[/._-])(?:tests?|testing|spec|e2e|cypress|fixtures?|mocks?|examples?|samples?|docs?|templates"
    r"|benchmarks?|docker|podman|deploy\w*|k8s|helm|versions|generated|dist|build|public|static)(?:[/._-]|$)"
    r"|(?:^|/)(?:scripts|cli)/(?!.*migrat).|runtime\.exs"
)
FOR_PRODUCTION = re.compile(r"(?:^|[/._-])(?:prod|production|staging|heroku)(?:[/._-]|$)", re.IGNORECASE)

_SIGNS = (
    *("database", "db_", "_db", "env.db", "postgres", "pghost", "sql", "mongo", "redis", "valkey", "broker"),
    *("dotenv", "read_env", "env-cmd", " .env", "/.env"),
)
_COMMENT = re.compile(r"^[ \t]*(?:#|//|/?\*|;).*", re.MULTILINE)
_LITERAL = r"""(?:f?(?P<quote>["'`])(?P<text>[^"'`\n]{0,500})(?P=quote)|(?P<number>\d+))"""
_READ = re.compile(
    r"""
      (?: env\w{0,12} (?:\.\w{1,12} | ::var)? | (?<![\w.])config ) [(\[] \s{0,80} ["'] (?P<quoted>\w+) ["']
    | \benv\. (?P<dotted>(?-i:[A-Z][A-Z0-9_]+))
    | (?P<implied> dj_database_url\.config\( | \benv\.(?:db|db_url)\( ) (?!\s{0,80}["'])
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What may stand between a variable's name and its default.
_DEFAULT = re.compile(
    rf"""(?: (?: ,\s*+["']{{2}} )? \s*+ [)\]!]* (?: \.replace\([^()]*+\) )?
             [\s\\]*+ (?: \|\| | \?\? | or\b | \{{ )
           | (?: [^()\n]*? | \s*+ ) default \s*+ =
           | (?<=["']) \s*+ ,
         ) [\s\\(]*+ {_LITERAL}""",
    re.VERBOSE,
)
# A field of pydantic's `BaseSettings`, or of a zod schema, is read from the variable of the same name.
_FIELD = re.compile(
    rf"^[ \t]++(?P<name>\w++): [^=\n]*+(?:= (?:Field\((?:default=)?)?{_LITERAL})?", re.MULTILINE
)
_SCHEMA_FIELD = re.compile(
    rf"^[ \t]++(?P<name>[A-Z_]++): z\.(?:[^\n]{{0,200}}?\.default\({_LITERAL})?", re.MULTILINE
)
_FIXED_URL = re.compile(
    r"""(?: (?:ur[li]|dsn|string|broker|backend|location) ["'\]]{0,2} [ ]{0,20} [:=]
          | (?:engine|postgres|connect|from_url)\( )
        \s{0,80} f? ["'`]?
        (?P<url> (?:postgres|mysql|mongodb|redis|sqlite|file) [\w+]{0,20} : [^\s"'`]{2,500} )""",
    re.VERBOSE | re.IGNORECASE,
)
# These loaders prefer their file to the variables that we give.
_OVERRIDES = re.compile(
    r"""(?:dotenv|read_env|config)\(.{0,200}?over(?:ride|write)\s?[=:]\s?true | dotenv\.over(?:load|write)
      | \bdotenv\s[^"\n]{0,80}?(?<=\s)(?:-o|--override)\s
      | \benv-cmd\s | (?:source|[\s"]\.)\s[./]{0,9}\.env""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_STRING = re.compile(r"""["']([^"'\n]*)["']""")


class Source(NamedTuple):
    """`part` is the nearest folder around the file that has a manifest or a dotenv file."""

    part: Folder
    file: str
    text: str

    @property
    def overrides_variables(self) -> bool:
        return bool(re.search(r"dotenv|read_env|env-cmd|\.env\b", self.text) and _OVERRIDES.search(self.text))


def parts_and_sources(top: Folder) -> tuple[list[Folder], list[Source]]:
    parts, files = [top], list[tuple[Folder, str]]()
    for prefix, listing in walk(top.path, MAX_ENTRIES):
        if _NOT_THE_APP.search(prefix):
            continue
        folder = top / prefix
        has_room = 0 < prefix.count("/") <= MAX_PART_DEPTH and len(parts) < MAX_PARTS
        if has_room and folder.first(*MANIFESTS, *DOTENV_FILES, *EXAMPLES):
            parts.append(folder)
        if names := sorted(entry.name for entry in listing.files if _SOURCE.search(entry.name)):
            part = next(part for part in reversed(parts) if part.contains(folder))
            files += ((part, prefix + name) for name in names)
    likely = (pair for pattern in _LIKELY for pair in files if pattern.search(pair[1]))
    chosen = islice((pair for pair in dict.fromkeys(likely) if not _NOT_THE_APP.search(pair[1])), MAX_SOURCES)
    texts = ((part, file, top.head(file).replace("\r\n", "\n")) for part, file in chosen)
    sources = [Source(part, file, _COMMENT.sub("", text)) for part, file, text in texts if _may_matter(text)]
    return parts, sources


def reads(text: str) -> Iterator[tuple[str, str]]:
    """Each variable that the text reads, with its default."""
    for read in _READ.finditer(text):
        default = _DEFAULT.match(text, read.end(), read.end() + 1000)
        yield read["quoted"] or read["dotted"] or "DATABASE_URL", _literal(default) if default else ""
    if "BaseSettings" in text or "z.object" in text or "createEnv" in text:
        for field in (_FIELD if "BaseSettings" in text else _SCHEMA_FIELD).finditer(text):
            yield field["name"].upper(), _literal(field)


def fixed_urls(text: str) -> Iterator[str]:
    """The URLs that are written out. A server's URL with a blank in it is made of variables."""
    for match in _FIXED_URL.finditer(text):
        url = match["url"]
        if url.startswith(("sqlite", "file")):
            yield _with_path(url, text[match.end() + 1 : match.end() + 200])
        elif not re.search(r"[{$]|%[s(]|://$", url):
            yield url


def path_in(expression: str) -> str:
    """The path that code such as `BASE_DIR / "db.sqlite3"` gives, taking a named folder for the project's."""
    start = ["~"] if re.search(r"home\b|tempdir|tmpdir", expression, re.IGNORECASE) else []
    return "/".join([*start, *_STRING.findall(expression)])


def _may_matter(text: str) -> bool:
    """This is many times faster than the patterns, and rules out most files."""
    return any(map(text.lower().__contains__, _SIGNS))


def _literal(match: re.Match[str]) -> str:
    text = match["text"] or match["number"] or ""
    if re.search(r"\{\w", text) and not text.startswith(("sqlite", "file")):  # It is made of other variables.
        return ""
    return _with_path(text, match.string[match.end() : match.end() + 200])


def _with_path(url: str, following: str) -> str:
    """Complete `"sqlite:///" + os.path.join(…)`."""
    return url + path_in(following.partition("\n")[0]) if url == "sqlite:///" else url
