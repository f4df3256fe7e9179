"""Finds a Python project's requirements, and those of its tests, wherever it keeps them."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from coder.workspace.setup.declared.shell import Command
from coder.workspace.setup.declared.tox import ToxEnvironment
from coder.workspace.setup.declared.yaml_files import read_yaml
from coder.workspace.setup.files import PATH_WORD, BadManifest, Folder, dig, items, string, strings, table
from coder.workspace.setup.python.lock_tools import LOCK_TOOLS
from coder.workspace.setup.python.manifests import CONDA_FILES, Manifests, listed, package_name

# Development tools are many and heavy, so they stand in only where nothing is named for tests.
FOR_TESTS = re.compile(
    r"(unit[-_]?|py)?test(s|ing)?([-_.]+(core|base|deps|requirements|latest))?|hatch-test", re.IGNORECASE
)
FOR_DEVELOPMENT = re.compile(r"dev(el|elop|elopment)?|local|ci", re.IGNORECASE)
FOR_RUNNING = re.compile(r"|base|common|main|default")
NOT_A_FEATURE = re.compile(r"(dev|doc|lint|bench|typ|release|build|min|mypy|style|pre-commit).*", re.IGNORECASE)
FOR_ANOTHER_JOB = re.compile(
    r"twine|towncrier|codecov|coveralls|pre-commit|notebook|furo|(tox|nox|jupyterlab|mkdocs|myst).*|.*sphinx.*"
)
INSTALLERS = re.compile(r"python|pip|wheel|(python-)?build|virtualenv|uv|pipx|pipenv|(poetry|pdm|hatch|flit|conda).*")
NESTED_FILE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
OWN_EXTRAS = re.compile(r"(?:-e *)?\./?\[([\w, .-]+)\]")
REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*(\[[\w,-]+\])? *([<>=!~]=?[\w.*, <>=!]+)?")
PIP_FLAGS = ("-U", "--upgrade", "-q", "--quiet", "--user", "--system")  # any other option may take a value
REQUIREMENT_FOLDERS = ("requirements", "tests", "test", "env", "ci")


class Needs:
    def __init__(self, manifests: Manifests) -> None:
        self._manifests, self._folder = manifests, manifests.folder
        self.lines: list[str] = []  # each a requirement, "-r FILE" or "-c FILE"
        self.extras: list[str] = []
        self.groups: list[str] = []
        self.tool_groups: list[tuple[str, str]] = []  # as in Manifests; their requirements are among the lines
        self.conda: list[str] = []
        self.for_tests: list[str] = []  # all the requirements that the tests add
        self.declared: list[str] = []  # those and the project's own

    def add_for_tests(self, tox: ToxEnvironment, commands: list[Command]) -> None:
        """`commands` are those with which the project's own scripts and CI prepare its tests."""
        manifests = self._manifests
        self._add_named(FOR_TESTS)
        self.add_sets(tox.extras, tox.groups)
        # With a lock file, tox often only fetches that file's tool and has it install the development tools.
        installer = LOCK_TOOLS[manifests.lock_file].program if manifests.lock_file else None
        self.add_lines(line for line in tox.deps if package_name(line) != installer)
        has_own_list = "pytest" in map(package_name, self.declared)
        if not (has_own_list or (tox.commands and not installer)) or not self.declared:
            self._add_development_tools(is_last_resort=not self.declared)
        for command in commands:
            self._add_installed_by(command.words, takes_all=not has_own_list)
        if not self.declared and not (manifests.pipfile or self._files(FOR_RUNNING)):
            self._add_conda()
        self.for_tests = list(self.declared)

    def add_for_running(self) -> None:
        manifests = self._manifests
        # Beside a package that declares its own, requirements.txt is often for the docs or a frozen old state.
        if not (manifests.is_package and manifests.dependencies and self.declared):
            self.add_lines(manifests.pipfile_packages or self._files(FOR_RUNNING))
        self.declared += manifests.dependencies + manifests.build_requirements
        if not manifests.is_package and "project" not in manifests.pyproject:
            self.lines += manifests.dependencies
        self._use_indirect_sources()

    @property
    def files(self) -> list[str]:
        return [line[3:] for line in self.lines if line.startswith("-r")]

    @property
    def local_paths(self) -> list[str]:
        """Of other projects in the repository, as they are written."""
        sources = table(self._manifests.tool, "uv", "sources").values()
        named = (
            re.fullmatch(r"(?:-e *|--editable[ =]|\S+ @ |(?=\.))([\w./-]+)(\[.*)?", line) for line in self.declared
        )
        return [*filter(None, (string(source, "path") for source in sources)), *(found[1] for found in named if found)]

    def _use_indirect_sources(self) -> None:
        """Requirements also come from files that the build reads, and from other projects in the repository."""
        folder, tool = self._folder, self._manifests.tool
        build = [folder.text("setup.py"), folder.text("setup.cfg"), tool.get("setuptools"), tool.get("hatch")]
        lists = [word for word in re.findall(PATH_WORD, " ".join(map(str, build))) if word.endswith((".txt", ".in"))]
        folder.use("uv.toml", "poetry.toml", "pdm.toml")
        folder.use(*(name for name in lists if "req" in name.lower() or "dep" in name.lower()))
        (folder / "requirements").use(*lists)
        words = [word for word in re.findall(PATH_WORD, " ".join(self.declared)) if "/" in word]
        for path in self.local_paths + words:
            (folder / path).use("pyproject.toml", "setup.py", "setup.cfg")

    def _add_development_tools(self, *, is_last_resort: bool) -> None:
        """If nothing is named for tests, or if these hold the pytest that the list for tests lacks."""
        tools = Needs(self._manifests)
        tools._add_named(FOR_DEVELOPMENT)
        if is_last_resort or "pytest" in map(package_name, tools.declared):
            self._add_named(FOR_DEVELOPMENT)

    def _add_named(self, purpose: re.Pattern[str]) -> None:
        manifests = self._manifests
        groups = table(manifests.pyproject, "dependency-groups")
        self.add_sets(filter(purpose.fullmatch, manifests.extras), filter(purpose.fullmatch, groups))
        lines = []
        if purpose.fullmatch("test"):
            lines += listed(manifests.setup_py.get("tests_require"))
            lines += listed(dig(manifests.setup_cfg, "options", "tests_require"))
        lines += self._take_tool_groups(purpose.fullmatch)
        for name, hatch in table(manifests.tool, "hatch", "envs").items():
            if purpose.fullmatch("dev" if name == "default" else name):
                lines += strings(hatch, "dependencies") + strings(hatch, "extra-dependencies")
                self.add_sets(strings(hatch, "features"), strings(hatch, "dependency-groups"))
        if purpose is FOR_DEVELOPMENT:
            lines = [line for line in lines if not self._is_for_another_job(package_name(line))]
        self.add_lines(lines if lines and manifests.pipfile else lines + self._files(purpose))

    def _take_tool_groups(self, is_wanted: Callable[[str], object]) -> list[str]:
        """Returns their requirements."""
        known = self._manifests.tool_groups
        taken = [(tool, name) for tool, name in known if is_wanted(name) and (tool, name) not in self.tool_groups]
        self.tool_groups += taken
        return [line for key in taken for line in known[key]]

    def _is_for_another_job(self, package: str) -> bool:
        """A plugin's tests need the tool that it is named after."""
        return bool(FOR_ANOTHER_JOB.fullmatch(package)) and package not in self._manifests.name

    def _may_serve_tests(self, package: str) -> bool:
        return not (INSTALLERS.fullmatch(package) or self._is_for_another_job(package))

    def _add_installed_by(self, words: tuple[str, ...], *, takes_all: bool) -> None:
        """Tests often cover optional features, and an install command says which. Less is taken beside a full list."""
        if not {"install", "sync", "run"} & set(words[:5]) or not re.search(r"pip|uv|poetry|pdm", " ".join(words[:3])):
            return
        text = " ".join(words)
        named = " ".join(re.findall(r"(?:--extras?[ =]|--group[ =]|--with[ =]|-[EG] ?| \.\[)([\w,.-]+)", text))
        sets = [*self._manifests.extras] if "--all-extras" in words else []
        sets = [name for name in sets + re.split(r"[, ]", named) if not NOT_A_FEATURE.fullmatch(name)]
        self.add_sets(sets, sets)
        self.add_lines(self._take_tool_groups(lambda name: name in sets))
        if takes_all and "install" in words and re.search(r"\bpip3?\b", text):
            for before, word in pairwise(words[words.index("install") :]):
                if before in ("-r", "--requirement"):
                    self.add_lines([] if NOT_A_FEATURE.fullmatch(purpose_of(word)) else [f"-r {word}"])
                elif REQUIREMENT.fullmatch(word) and (before in PIP_FLAGS or not before.startswith("-")):
                    name = package_name(word)
                    is_known = name in (self._manifests.name, *map(package_name, self.declared))
                    is_a_path = self._folder.matching(word)
                    self.add_lines([] if is_known or is_a_path or not self._may_serve_tests(name) else [word])

    def _add_conda(self) -> None:
        for name in self._folder.names(*CONDA_FILES):
            if "dependencies:" in self._folder.text(name) and not read_yaml(self._folder, name):
                raise BadManifest(self._folder.locate(name), "it is not valid YAML, or it is too large")
        for item in self._manifests.conda:
            self.add_lines(strings(item, "pip"))
            if isinstance(item, str) and self._may_serve_tests(package_name(spec := item.rpartition("::")[2])):
                self.conda.append(spec)
                self.declared.append(spec)

    def add_sets(self, extras: Iterable[str], groups: Iterable[str]) -> None:
        known, known_groups = self._manifests.extras, table(self._manifests.pyproject, "dependency-groups")
        for extra in extras:
            if extra in known and extra not in self.extras:
                self.extras.append(extra)
                self.declared += listed(known[extra]) or [f"the extra {extra}"]
        for group in groups:
            if group in known_groups and group not in self.groups:
                self.groups.append(group)
                self.declared += strings(known_groups, group)
                self.add_sets((), [string(item, "include-group") for item in items(known_groups, group)])

    def add_lines(self, lines: Iterable[str]) -> None:
        for line in lines:
            if nested := NESTED_FILE.fullmatch(line):
                if self._folder.has(path := posixpath.normpath(nested[1])):
                    self.lines.append(f"{'-c' if line.lstrip('-')[0] == 'c' else '-r'} {path}")
                    self.declared += file_lines(self._folder, path, set())
            elif own := OWN_EXTRAS.fullmatch(line):
                self.add_sets(re.split(r"[, ]+", own[1]), ())
            elif line[:1].isalnum() and not re.search(r"[{$]", line):
                self.lines.append(line)
                self.declared.append(line)

    def _files(self, purpose: re.Pattern[str]) -> list[str]:
        return [f"-r {path}" for path in requirement_files(self._folder) if purpose.fullmatch(purpose_of(path))]


def requirement_files(folder: Folder) -> list[str]:
    paths = folder.names("*[Rr]equirements*.txt")
    for name in REQUIREMENT_FOLDERS:
        pattern = "*.txt" if name == "requirements" else "*requirements*.txt"
        paths += [f"{name}/{file}" for file in (folder / name).names(pattern)]
    return paths


def purpose_of(path: str) -> str:
    """`dev` for requirements/dev.txt and dev-requirements.txt, and `tests` for tests/requirements.txt."""
    folder, name = (re.sub(r"requirements|\.txt", "", part).strip("-_./") for part in posixpath.split(path.lower()))
    return name or folder


def file_lines(folder: Folder, path: str, seen: set[str]) -> Iterator[str]:
    seen.add(path)
    for line in listed(folder.text(path).replace("\\\n", " ")):
        if not (nested := NESTED_FILE.fullmatch(line)):
            yield line.partition("--hash")[0].strip()
        elif (inner := posixpath.normpath(posixpath.join(posixpath.dirname(path), nested[1]))) not in seen:
            yield from file_lines(folder, inner, seen) if folder.has(inner) else [line]
