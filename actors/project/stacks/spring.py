"""Spring Boot, built with Maven or Gradle."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from actors.model.problem import problem
from actors.project import shell
from actors.project.folder import Folder
from actors.project.frameworks import Framework, Reload
from actors.project.stacks.listening import port_in
from actors.project.stacks.stack import App, Stack, only_one

# The limits on the modules of one build, and on the folders in which a module's main class is looked for.
MAX_MODULES, MAX_PACKAGES = 200, 12

_POM = "pom.xml"
_GRADLE_BUILDS = ("build.gradle.kts", "build.gradle")
_GRADLE_SETTINGS = ("settings.gradle.kts", "settings.gradle")
_RESOURCES = "src/main/resources"
# The files of a development profile come first, because they override the others.
_CONFIGS = tuple(
    f"{_RESOURCES}/{place}application{profile}.{ending}"
    for profile in ("-dev", "")
    for place in ("config/", "")
    for ending in ("properties", "yml", "yaml")
)
_MAIN_CLASS = re.compile(r"@SpringBootApplication|\bSpringApplication\.run\(|\brunApplication<")
_MAIN_MODULE = re.compile(r"(?:^|[-_.])(?:web|webapp|api)$")
_PORT_VALUE = r"""[ \t]*["']?(?:\$\{[\w.]+:)?(\d+)"""

# Spring ranks these variables above application.yml, and every launcher passes them on to the app.
_VARIABLES = {"SERVER_PORT": "$PORT", "SERVER_ADDRESS": "127.0.0.1"}
# The app runs from compiled classes and copied resources. DevTools reloads only what an IDE has compiled.
_RELOAD = Reload(
    "new process",
    (".java", ".kt", ".groovy", ".properties", ".yml", ".yaml", ".xml", ".sql", ".html", ".css", ".js"),
    built_from=r"(?:^|/)(?:src/main/(?!webapp/|frontend/)|pom\.xml$)",
)


def _row(name: str, *calls: str, flags: tuple[str, ...] = ()) -> Framework:
    return Framework(
        name,
        calls,
        8080,
        _RELOAD,
        port="",
        port_flags=(),
        reads_variable=True,
        flags=flags,
        env=_VARIABLES,
        pitfall=None if flags else problem("port-not-read"),
    )


_FRAMEWORKS = (
    _row("Spring Boot", "mvn spring-boot:run", "mvnw spring-boot:run"),
    # A shared daemon would start the app outside the service's process tree.
    _row("Spring Boot with Gradle", "gradle *bootRun", "gradlew *bootRun", flags=("--no-daemon",)),
    Framework(
        "Java archive",
        ("java -jar",),
        None,
        _RELOAD,
        port="",
        port_flags=(),
        reads_variable=True,
        own_program=True,
    ),
)


def _find(folder: Folder) -> list[App]:
    if not folder.first(_POM, *_GRADLE_BUILDS, *_GRADLE_SETTINGS):
        return []
    root = next((outer for outer in reversed(folder.upwards) if _listed_modules(outer)), folder)
    if root is not folder and folder.survey.top.contains(root):
        return []  # The search of the outer build has covered this module.
    apps = {module.relative(): _app(module, root) for module in _modules(folder) if _has_main_class(module)}
    main = [app for app in apps.values() if _MAIN_MODULE.search(app.folder.name)]
    if len(main) == 1:
        others = (app for app in apps.values() if app is not main[0])
        return [*main, *(replace(app, offer=problem("another-spring-app")) for app in others)]
    return only_one(problem("spring-apps"), apps)


def _modules(top: Folder) -> Iterator[Folder]:
    found = [top]
    for module in found:
        yield module
        found += [inner for inner in _listed_modules(module) if inner not in found][
            : MAX_MODULES - len(found)
        ]


def _listed_modules(folder: Folder) -> list[Folder]:
    if folder.has(_POM):
        paths = re.findall(r"<module>([\w./-]+)</module>", _pom(folder))
    else:
        settings = "".join(map(folder.head, _GRADLE_SETTINGS))
        includes = re.findall(r"""(?m)^[ \t]*include\b\(?((?:\s*+["'][\w:.-]++["'],?)++)""", settings)
        paths = [name.strip(":").replace(":", "/") for name in re.findall(r"[\w:.-]+", " ".join(includes))]
    return [folder / path for path in list(dict.fromkeys(paths))[:MAX_MODULES]]


def _pom(folder: Folder) -> str:
    """The POM without its comments."""
    first, *commented = folder.head(_POM).split("<!--")
    return first + "".join(part.partition("-->")[2] for part in commented)


def _has_main_class(module: Folder) -> bool:
    """The main class lies in the module's top package, from which Spring scans the others."""
    packages = [module / "src/main/java", module / "src/main/kotlin"]
    for package in packages:
        packages += list(package.subfolders())[: MAX_PACKAGES - len(packages)]
        likely = (file for file in package.files if re.search(r"(?:App|Main|Server|Boot|Start)", file))
        if any(_MAIN_CLASS.search(package.head(file)) for file in list(likely)[:MAX_PACKAGES]):
            return True
    return False


def _app(module: Folder, root: Folder) -> App:
    if module.has(_POM):
        file, cmd = _POM, _maven_command(module, root)
    else:
        file, cmd = module.first(*_GRADLE_BUILDS) or _RESOURCES, f"{_tool(module, 'gradle')} bootRun"
    return App(module, cmd, file, env=_VARIABLES, own_port=_configured_port(module) or 8080)


def _maven_command(module: Folder, root: Folder) -> str:
    maven, pom = _tool(module, "mvn"), _pom(module)
    artifact = _own_value(module, "artifactId")
    dependencies = re.findall(r"<artifactId>([\w.-]+)<", pom.partition("<dependencies>")[2])
    if (root.parsed(_artifacts) - {artifact}).isdisjoint(dependencies):
        return f"{maven} spring-boot:run"
    # `spring-boot:run` would take the other modules from ~/.m2, where they are missing, old, or those of
    # another worktree.
    version = _own_value(module, "version") or _own_value(root, "version")
    name = _own_value(module, "finalName") or f"{artifact}-{version}"
    name = re.sub(r"\$\{(?:project\.)?artifactId\}", lambda _: artifact, name)
    ending = _own_value(module, "packaging") or "jar"
    archive = f"target/{name}.{ending}" if re.fullmatch(r"[\w.-]+", name + ending) else "target/*.jar"
    build = shell.join(["-f", f"{module.path_to(root)}/{_POM}", "-pl", root.path_to(module), "-am"])
    return f"{maven} {build} package -DskipTests && java -jar {archive}"


def _artifacts(root: Folder) -> set[str]:
    return {_own_value(module, "artifactId") for module in _modules(root)}


def _own_value(module: Folder, tag: str) -> str:
    """A value of the module itself, as opposed to its parent's or a dependency's."""
    before, _, rest = _pom(module).partition("<parent>")
    text = before + rest.partition("</parent>")[2]
    text = text if tag == "finalName" else re.split(r"<(?:dependenc|build|profiles)", text, maxsplit=1)[0]
    found = re.search(rf"<{tag}>([^<]*)<", text)
    return found[1].strip() if found else ""


def _tool(module: Folder, name: str) -> str:
    """The project's wrapper if it is complete, and otherwise the installed tool."""
    wrapper, needed, ending = (
        ("mvnw", ".mvn/wrapper/maven-wrapper.properties", ".cmd")
        if name == "mvn"
        else ("gradlew", "gradle/wrapper/gradle-wrapper.jar", ".bat")
    )
    home = next((outer for outer in module.upwards if outer.has(wrapper) and outer.has(needed)), None)
    if home is None:
        return name
    path = f"{module.path_to(home)}/{wrapper}"
    if shell.WINDOWS:
        return shell.quote_program(path + ending)
    # A wrapper that was committed on Windows is not executable.
    return shell.quote(path) if os.access(f"{home.path}/{wrapper}", os.X_OK) else f"sh {shell.quote(path)}"


def _configured_port(module: Folder) -> int | None:
    for text in map(module.head, _CONFIGS):
        block = re.search(r"(?m)^server:.*\n((?:(?:[ #].*|\r)?\n)*+)", text + "\n")
        indent = re.search(r"(?m)^ +(?=\w)", block[1]) if block else None
        nested = port_in(block[1], rf"(?m)^{indent[0]}port:{_PORT_VALUE}") if block and indent else None
        if port := nested or port_in(text, rf"(?m)^server\.port ?[=:]{_PORT_VALUE}"):
            return port
    return None


STACK = Stack(
    name="Spring Boot",
    manifests=(_POM, *_GRADLE_BUILDS),
    frameworks=_FRAMEWORKS,
    toolchain={"mvn": "Maven", "gradle": "Gradle", "java": "a JDK"},
    find=_find,
)
