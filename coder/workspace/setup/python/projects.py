"""Turns a repository's Python projects into virtualenvs, install commands and checks."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import normpath

from coder.workspace.setup import scripts
from coder.workspace.setup.declared.project import Declared, assignments
from coder.workspace.setup.declared.tasks import make_commands, nox_commands, script_commands, with_scripts_read
from coder.workspace.setup.declared.tox import ToxEnvironment, tox_environment
from coder.workspace.setup.ecosystem import MAX_PROJECTS, Check, Ecosystem, Part, Tool
from coder.workspace.setup.files import Folder, strings, table
from coder.workspace.setup.python.checks import TestRun, completed, declared_run, has_tests, spelled, usual_run
from coder.workspace.setup.python.installs import Install, system_packages
from coder.workspace.setup.python.linters import INSTALL_LINTERS, linters
from coder.workspace.setup.python.lock_tools import LOCK_TOOLS
from coder.workspace.setup.python.manifests import CONDA_FILES, Manifests, package_name
from coder.workspace.setup.python.needs import Needs, requirement_files
from coder.workspace.setup.python.versions import choose_version, python_tool

VENV = "/opt/venv"
OTHER_VENVS = "/opt/venvs"
MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "Pipfile"),
    *("*[Rr]equirements*.txt", "*constraints*", *CONDA_FILES),
)
READ_BY_THE_STANDARD_LIBRARY = ("media-types", "netbase", "tzdata")  # slim images lack them
CONDA_SPEC = re.compile(r"([\w.-]+) *(?:=?=? *([\d.]*\d)(?:\.?\*)?(?:[= ].*)?|([<>=!~][<>=!~\d.*,| ]+))?")


class Project:
    def __init__(self, manifests: Manifests, members: Sequence["Project"], version: str, declared: Declared) -> None:
        self.manifests, self.members = manifests, members
        self.folder = folder = manifests.folder
        tox = tox_environment(folder, manifests.pyproject, version)
        tasks = [tox.commands, *script_commands(manifests.pyproject, manifests.pipfile)]
        tasks += [nox_commands(folder), make_commands(folder), *declared.ci_commands(folder)]
        tasks = [with_scripts_read(folder, task) for task in tasks]
        testing = [(task, run) for task in tasks if (run := declared_run(folder, task))]
        preparing = [command for task, _ in testing[:3] for command in task if command.folder in ("", ".")]
        inner = [member.folder.path for member in members]
        if members and not has_tests(manifests, inner):  # so whatever it declares is for one member or another
            tox, testing, preparing = ToxEnvironment([], [], [], []), [], []
        # A workspace's root lends its tools to the members that have no list of their own.
        lends_tools = any(member.run and not member.needs.files for member in members)
        self.needs: Needs = Needs(manifests)
        if not members or lends_tools or has_tests(manifests, inner):
            self.needs.add_for_tests(tox, preparing)
        self.needs.add_for_running()
        self.names = set(map(package_name, self.needs.declared)) - {""}
        # A path may start from the project's folder, or from the root.
        self._linked = {place for path in self.needs.local_paths for place in (folder.locate(path), normpath(path))}
        self._whole_run = testing[0][1] if testing else usual_run(manifests, self.names, inner)
        self.run: TestRun | None = self.run_without(members)

    def run_without(self, others: Sequence["Project"]) -> TestRun | None:
        """Those of them that have tests have checks of their own."""
        paths = [other.folder.path for other in others if other.run]
        return self._whole_run and completed(self._whole_run, self.manifests, paths)

    @property
    def exists(self) -> bool:
        """A pyproject.toml may hold only a formatter's settings."""
        folder = self.folder
        is_tested = self.run and folder.names("pyproject.toml", "setup.cfg", "tox.ini") and has_tests(self.manifests)
        has_python = not self.needs.conda or re.search(r"\bpython\b", str(self.manifests.conda)) or self.run
        return bool(self.manifests.is_package or self.members or is_tested or (self.needs.declared and has_python))

    def check(self, venv: str) -> Check | None:
        if not (run := self.run):
            return None
        path = [] if venv == VENV else [f"PATH={venv}/bin:$PATH"]
        python, arguments = " ".join([*path, *assignments(run.variables), "python"]), spelled(run.arguments)
        inside = (self.folder / run.folder).inside
        return Check(inside(f"{python} {arguments}"), inside(f"{python} {scripts.FOLDER}/try_tests.py {arguments}"))

    def uses(self, other: "Project") -> bool:
        return other.manifests.name in self.names or other.folder.path in self._linked

    @property
    def computes_its_dependencies(self) -> bool:
        return "dependencies" in strings(self.manifests.pyproject, "project", "dynamic")

    def takes_local_copy(self, other: "Project") -> bool:
        """Unless it asks for particular releases, which the copy in the repository may not be."""
        if other is self or not (other.manifests.is_package and self.uses(other)):
            return False
        lines = [line.partition(";")[0] for line in self.needs.declared if package_name(line) == other.manifests.name]
        return other.folder.path in self._linked or not any(re.search(r"==|<|~=|://", line) for line in lines)


def read_together(root: Folder, nearby: Sequence[Folder], declared: Declared) -> Iterator[tuple[Folder, Part]]:
    if not (workspaces := _workspaces(root, nearby)):
        return
    everything = [one for top, members in workspaces for one in (top, *members)]
    version, is_default = choose_version(everything, declared)
    found = (
        Project(top, [Project(one, (), version, declared) for one in members], version, declared)
        for top, members in workspaces
    )
    if not (tops := [project for project in found if project.exists]):
        return
    python = python_tool(everything, version, is_default=is_default)
    parts = list(_parts(root, tops))
    folder, first = parts[0]
    has_conda = any(part.tools for _, part in parts)
    if has_conda:  # its packages are for conda's own Python
        python, is_default = python_tool(everything, version, is_default=False)._replace(probe=""), False
    create = f"uv venv -q --no-project --allow-existing --system-site-packages --seed {VENV} --python"
    installers = {LOCK_TOOLS[one.lock_file].package for one in everything if one.lock_file} - {""}
    installers |= {"poetry" for one in everything if one.poetry}  # for `poetry run`
    yield (
        folder,
        replace(
            first,
            summary=f"Python {python.versions if is_default else version}; {first.summary}",
            tools=[python, _uv(tops[0].manifests), *first.tools],
            packages=[*READ_BY_THE_STANDARD_LIBRARY, *first.packages],
            toolchain=[
                f"{create} {'3' if is_default else version}",
                *(f"uv tool install -q {shlex.quote(name)}" for name in sorted(installers)),
            ],
        ),
    )
    yield from (
        (folder, replace(part, summary=f"Python; {part.summary}" if part.summary else "")) for folder, part in parts[1:]
    )


def _workspaces(root: Folder, nearby: Sequence[Folder]) -> list[tuple[Manifests, list[Manifests]]]:
    """Each top project with its members. Beside a package at the root, other folders are not projects."""
    found: list[tuple[Manifests, list[Manifests]]] = []
    covered: set[str] = set()
    for folder in (root, *nearby):
        if folder.path in covered or not (folder.names(*MANIFESTS) or (folder is root and requirement_files(folder))):
            continue
        top = Manifests(folder)
        workspace = table(top.tool, "uv", "workspace")
        members = folder.members(strings(workspace, "members"), "pyproject.toml", strings(workspace, "exclude"))
        found.append((top, list(map(Manifests, members))))
        covered.update(member.path for member in members)
        if len(found) == MAX_PROJECTS or (folder is root and (top.is_package or members)):
            break
    return found


def _parts(root: Folder, tops: list[Project]) -> Iterator[tuple[Folder, Part]]:
    """A workspace is locked as one, so it shares a virtualenv. Whatever has requirements of its own has its own."""
    everyone = [project for top in tops for project in (top, *top.members)]
    umbrella = tops[0] if tops[0].folder is root else None
    # The root's tests may import any project, unless a lock file says what they get.
    is_root_closed = False
    if umbrella and umbrella.run and umbrella.manifests.lock_file:
        is_root_closed = has_tests(umbrella.manifests, [top.folder.path for top in tops[1:]])
        if is_root_closed:
            umbrella.run = umbrella.run_without([*umbrella.members, *tops[1:]])
    for top in tops:
        venv = VENV if top is tops[0] or (umbrella and len(tops) == 2 and not is_root_closed) else _own_venv(top)
        apart = [member for member in top.members if member.needs.files]
        helpers = [umbrella] if umbrella and top is not umbrella and not top.needs.for_tests else []
        tested = [project for project in (top, *helpers, *top.members) if project not in apart]
        yield top.folder, _part(root, top, venv, tested, everyone, apart)
        if venv != VENV and umbrella and umbrella.run and not is_root_closed:
            yield top.folder, replace(_part(root, top, VENV, [top], everyone, top.members), check=None, summary="")
        for_all_tests = set(map(package_name, top.needs.for_tests)) - {""}
        for member in top.members:
            if member in apart:
                yield member.folder, _part(root, member, _own_venv(member), [member], everyone, [])
            else:
                uses = [one for one in everyone if member.uses(one) or one.manifests.name in for_all_tests]
                paths = None if member.computes_its_dependencies else [one.folder.path for one in uses]
                yield member.folder, Part((), (), check=member.check(venv), uses=paths)


def _own_venv(project: Project) -> str:
    return f"{OTHER_VENVS}/{re.sub(r'[^A-Za-z0-9._-]', '-', project.folder.path)}"


def _part(
    root: Folder, owner: Project, venv: str, tested: list[Project], everyone: list[Project], untested: Sequence[Project]
) -> Part:
    """One virtualenv, with all that the `tested` projects need for their tests."""
    folder, local = owner.folder, [*tested, *untested]
    for project in local:  # which grows
        local += [one for one in everyone if one not in local and project.takes_local_copy(one)]
    paths = [path for project in tested for path in project.needs.local_paths]
    # A path in a requirements file starts from wherever the installer runs.
    base = (
        root if any(root.matching(path) and not folder.matching(path) for path in paths if ".." not in path) else folder
    )
    install = Install(base, owner.manifests, None if venv == VENV else venv)
    for project in local:
        install.add(project.manifests, project.needs if project in tested else None)
    names = {name for project in tested for name in project.names}
    install.add_missing([name for project in tested if project.run for name in project.run.needs if name not in names])
    commands = {install.command: install.offline_command}
    wanted = (
        {name: line for project in tested for name, line in linters(project.manifests).items()} if venv == VENV else {}
    )
    if extra := [line for name, line in wanted.items() if name not in names]:
        commands[f"{INSTALL_LINTERS} {shlex.join(extra)}"] = "true"
    return Part(
        install=list(commands),
        offline_forms=commands,
        requirements=[line for project in tested for line in project.needs.declared],
        summary=install.summary(owner.needs, len(owner.members), [package_name(line) for line in extra]),
        tools=[tool for project in tested for tool in _conda_tools(project.needs.conda)],
        packages=[name for project in local for name in system_packages(project.manifests, project.names)],
        check=owner.check(venv),
        is_umbrella=not any(project.manifests.is_package for project in local),
        uses=[one.folder.path for one in everyone if any(project.uses(one) for project in tested)],
    )


def _conda_tools(specs: list[str]) -> Iterator[Tool]:
    """Without a build's name, which is for one platform."""
    for spec in specs:
        if parts := CONDA_SPEC.fullmatch(spec):
            yield Tool(parts[1].lower(), f"{parts[2]}.*" if parts[2] else (parts[3] or "").replace(" ", ""))
        elif name := re.match(r"\w[\w.-]*", spec):
            yield Tool(name[0].lower())


def _uv(manifests: Manifests) -> Tool:
    """A mere lower bound is left out, so that most projects share one copy: the newest."""
    wanted = str(table(manifests.tool, "uv").get("required-version", "")).replace(" ", "")
    is_bounded = re.fullmatch(r"[<>=!~\d.*,]+", wanted) and not re.fullmatch(r">=?[\d.]+", wanted)
    return Tool(
        "uv", (f"=={wanted}" if wanted[0].isdigit() else wanted) if is_bounded else "", "uv --version" * (not wanted)
    )


PYTHON = Ecosystem(
    manifests=MANIFESTS,
    read_together=read_together,
    env={
        "VIRTUAL_ENV": VENV,
        "UV_PROJECT_ENVIRONMENT": VENV,
        "UV_PYTHON_INSTALL_DIR": "/opt/python",
        "UV_TOOL_DIR": "/opt/uv/tools",
        "UV_TOOL_BIN_DIR": "/opt/uv/bin",
        "PDM_CHECK_UPDATE": "false",
    },
    offline_env={"UV_NO_SYNC": "1", "UV_PYTHON": f"{VENV}/bin/python"},
    path=(f"{VENV}/bin", "/opt/uv/bin"),
)
