"""The command that fills one virtualenv, and the system packages that it needs."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator

from coder.workspace.setup import scripts
from coder.workspace.setup.files import Folder, table
from coder.workspace.setup.python.lock_tools import LOCK_TOOLS, LockTool, Selection
from coder.workspace.setup.python.manifests import Manifests, package_name
from coder.workspace.setup.python.needs import Needs

COMPILERS = ("build-essential", "pkg-config", "python3-dev")
COMPILING_BUILDS = {"cython", "meson-python", "scikit-build", "scikit-build-core", "pybind11", "nanobind", "cffi"}
# For packages that bind to a library and do not bring it.
LIBRARIES = {
    "psycopg": ("libpq5",),
    "psycopg2": ("libpq-dev", *COMPILERS),
    "mysqlclient": ("default-libmysqlclient-dev", *COMPILERS),
    "python-magic": ("libmagic1",),
    "python-ldap": ("libldap-dev", "libsasl2-dev", *COMPILERS),
    "pyodbc": ("libodbc2",),
    "cairocffi": ("libcairo2",),
    "pycairo": ("libcairo2-dev", *COMPILERS),
    "weasyprint": ("libpangoft2-1.0-0",),
    "opencv-python": ("libgl1", "libglib2.0-0"),
    "graphviz": ("graphviz",),
}
# The sandbox has no tags, so build tools that take the version from git are told one.
VERSION_VARIABLES = {
    "setuptools-scm": "SETUPTOOLS_SCM_PRETEND_VERSION",
    "hatch-vcs": "SETUPTOOLS_SCM_PRETEND_VERSION",
    "flit-scm": "SETUPTOOLS_SCM_PRETEND_VERSION",
    "pdm-backend": "PDM_BUILD_SCM_VERSION",
    "poetry-dynamic-versioning": "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "uv-dynamic-versioning": "UV_DYNAMIC_VERSIONING_BYPASS",
    "pbr": "PBR_VERSION",
}
CHANGELOGS = ("CHANGE*", "[Cc]hange*", "HISTORY*", "NEWS*")
RELEASE_HEADING = re.compile(r"^[#= ]*(?:[\w-]+ )?[\[`]?v?(\d+)\.\d+", re.MULTILINE)

Option = tuple[str, str]  # with its value; "" is for a plain requirement


def untagged_version(folder: Folder) -> str:
    """Late in the current series, so it meets both bounds of a test tool that depends on the project."""
    if released := re.search(r"^Version: ([\w.+!-]+)", folder.text("PKG-INFO"), re.MULTILINE):
        return released[1]
    places = (folder, folder / "docs", folder / "doc")
    changelogs = [place.peek(name) for place in places for name in place.names(*CHANGELOGS)[:1]]
    heading = RELEASE_HEADING.search("\n".join(changelogs))
    return f"{heading[1]}.999.0" if heading else "999.0.0"


def system_packages(manifests: Manifests, requirements: Collection[str]) -> Iterator[str]:
    for name in sorted({manifests.name, *requirements} & LIBRARIES.keys()):
        yield from LIBRARIES[name]
    # An optional extension is left out in silence where there is no compiler.
    has_extension = re.search(r"ext_modules|cffi_modules", manifests.folder.text("setup.py") + str(manifests.tool))
    if has_extension or COMPILING_BUILDS & set(map(package_name, manifests.build_requirements)):
        yield from COMPILERS


class Install:
    def __init__(self, base: Folder, owner: Manifests, venv: str | None) -> None:
        """The command runs in `base`, and has the lock file of the `owner`. Without `venv` it fills the main one."""
        self._base, self._owner, self._venv = base, owner, venv
        self._lock = "".join(owner.folder.use(*LOCK_TOOLS)[:1])
        self._options: list[Option] = []
        self._installer: list[str] = []  # the command of the lock file's own tool
        self._locked: set[Option] = set()  # what that command sees to
        self._variables: dict[str, str] = {}
        self._has_conda = False

    def add(self, manifests: Manifests, needs: Needs | None) -> None:
        """Without `needs`, only what it takes to run."""
        folder, extras = manifests.folder, needs.extras if needs else []
        place, pyproject = self._path(folder, "."), self._path(folder, "pyproject.toml")
        from_pyproject: list[Option] = []
        if manifests.is_package:
            from_pyproject.append(("-e", place + (f"[{','.join(extras)}]" if extras else "")))
        else:
            self._options.append(("--import-from", place))
            if "project" in manifests.pyproject:
                from_pyproject += [("-r", pyproject), *(("--extra", extra) for extra in extras)]
        groups = needs.groups if needs else []
        from_pyproject += [("--group", name if place == "." else f"{pyproject}:{name}") for name in groups]
        self._options += from_pyproject
        if needs:
            self._has_conda |= bool(needs.conda)
            for line in needs.lines:
                self._options.append((line[:2], self._path(folder, line[3:])) if line[0] == "-" else ("", line))
            # A workspace's lock file covers members that are to have virtualenvs of their own.
            if manifests is self._owner and self._lock and not table(manifests.tool, "uv", "workspace"):
                self._leave_to(LOCK_TOOLS[self._lock], needs, from_pyproject)
        self._options += [("--index", url) for url in manifests.indexes]
        for tool in sorted(set(map(package_name, manifests.build_requirements)) & VERSION_VARIABLES.keys()):
            self._variables.setdefault(VERSION_VARIABLES[tool], untagged_version(folder))

    def _leave_to(self, tool: LockTool, needs: Needs, from_pyproject: list[Option]) -> None:
        owner = self._owner
        groups = [name for program, name in needs.tool_groups if program == tool.program]
        lines = [line for name in groups for line in owner.tool_groups[tool.program, name]]
        if tool.locks_pyproject:
            selection = Selection(bool(owner.dependencies), needs.extras, list(dict.fromkeys(needs.groups + groups)))
            locked = [*from_pyproject, *(("", line) for line in lines + owner.dependencies)]
        else:
            selection = Selection(bool(owner.pipfile_packages), (), groups)
            locked = [("", line) for line in lines + owner.pipfile_packages]
        if any(selection):
            self._installer, self._locked = tool.command(selection), set(locked)

    def add_missing(self, requirements: Iterable[str]) -> None:
        self._options += [("", requirement) for requirement in requirements]

    @property
    def command(self) -> str:
        first = [("--venv", self._venv or ""), ("--lock", self._lock and self._path(self._owner.folder, self._lock))]
        first.append(("--installer", shlex.join(self._installer)))
        options = [*(pair for pair in first if pair[1]), *(pair for pair in self._options if pair not in self._locked)]
        if locked := [pair for pair in self._options if pair in self._locked]:
            options += [("--locked", ""), *locked]
        return self._spelled(f"python {scripts.FOLDER}/uv_install.py{' --beside-conda' * self._has_conda}", options)

    @property
    def offline_command(self) -> str:
        """Builds the repository's own packages again."""
        if not (editable := [pair for pair in self._options if pair[0] == "-e"]):
            return "true"
        venv = [("--python", self._venv)] if self._venv else []
        return self._spelled("uv pip install" + " --no-deps" * self._has_conda, [*venv, *editable])

    def summary(self, needs: Needs, members: int, linters: list[str]) -> str:
        path = self._owner.folder.path
        things = [f"{path}/" if path else "this project", *([f"its workspace of {members}"] if members else [])]
        things += [f"its `{name}` extra" for name in needs.extras] + [f"its `{name}` group" for name in needs.groups]
        things += [*dict.fromkeys(needs.files), *["its conda environment"] * self._has_conda]
        plain = list(dict.fromkeys(package_name(value) for option, value in self._options if not option))
        things += plain if len(plain) <= 3 else [f"{len(plain)} more packages"]
        listed = " and ".join(filter(None, [", ".join(things[:-1]), things[-1]]))
        lock = f", from {self._lock}" if self._lock else ""
        return f"{listed}{lock}" + (f"; {', '.join(name for name in linters if '-' not in name)}" if linters else "")

    def _path(self, folder: Folder, name: str) -> str:
        path = posixpath.relpath(f"/{folder.locate(name)}", f"/{self._base.path}")
        return path if path.startswith(".") or (name != "." and not path.startswith("-")) else f"./{path}"

    def _spelled(self, program: str, options: list[Option]) -> str:
        words = shlex.join(word for pair in dict.fromkeys(options) for word in pair if word)
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in self._variables.items())
        return self._base.inside(f"{variables}{program} {words}")
