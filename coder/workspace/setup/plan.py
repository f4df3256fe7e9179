"""The whole set-up for a tree: the policy first, then a devcontainer, then the manifests."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from coder.core.errors import UsageError
from coder.git.visible_tree import VisibleTree
from coder.workspace.setup.check_paths import Found, Neighbours
from coder.workspace.setup.declared.project import Declared
from coder.workspace.setup.ecosystem import MAX_PROJECTS, Check, Ecosystem, Tool, failing_for
from coder.workspace.setup.ecosystems import ECOSYSTEMS
from coder.workspace.setup.enriching import with_declarations
from coder.workspace.setup.files import PATH_WORD, Folder
from coder.workspace.setup.hooks import CONFIG as HOOKS_CONFIG
from coder.workspace.setup.images import CopiedFolder, read_devcontainer, use_copied
from coder.workspace.setup.native import MAKEFILES
from coder.workspace.setup.python.linters import INSTALL_LINTERS
from coder.workspace.setup.python.projects import PYTHON
from policies.resolved import Policy
from sandbox.build_context import DockerBuild

# What the policy's own commands or a Dockerfile may read, in any language.
ROOT_MANIFESTS = ("pyproject.toml", "setup.*", "*requirements*", "*[.-]lock*", "package.json", "Cargo.toml", "go.*")
GROUPING_FOLDERS = ("apps", "crates", "libs", "packages", "services", "src")
NOT_PROJECTS = re.compile(
    r"[._].*|bench(es|marks?)?|ci|contrib|demos?|doc(s|umentation)?|e2e|examples?|extern(al)?|fixtures|fuzz"
    r"|node_modules|playground|requirements|samples?|scripts|site|templates?|test(s|data|ing)?|third.party|tools"
    r"|vendor(ed)?|website",
    re.IGNORECASE,
)
MAX_FOLDERS = 40
TOO_MANY = "Too many projects: name the checks of the others in the policy."


@dataclass(frozen=True)
class SetupPlan:
    devcontainer_image: str | None
    build: DockerBuild | None
    summaries: tuple[str, ...]  # one for each project, if the commands are the detected ones
    tools: tuple[Tool, ...]
    packages: tuple[str, ...]  # Debian's
    toolchain: tuple[str, ...]  # the first of the commands, which need no file of the project's
    commands: tuple[str, ...]
    checks: tuple[Check, ...]
    env: Mapping[str, str]
    offline_env: Mapping[str, str]
    path: tuple[str, ...]
    manifests: Mapping[str, str]  # path to blob
    copied: tuple[CopiedFolder, ...]
    requirements: tuple[str, ...]
    offline_forms: Mapping[str, str]  # for the commands that cannot simply run again with no network
    has_python: bool
    hooks: str | None  # the blob of the pre-commit configuration, if set-up installs its hooks

    @property
    def needed_commands(self) -> list[str]:
        """Those on which the tests may depend."""
        return [command for command in self.commands if not command.startswith(INSTALL_LINTERS)]

    def widenings(self, policy: Policy) -> Iterator[str]:
        """Consent lines for all that was detected, and for what a Dockerfile holds."""
        if image := self.devcontainer_image:
            yield f"detected image: {image} (or the base image, if that cannot be pulled)"
        if build := self.build:
            options = f" with {json.dumps(build[1:])}" if build != DockerBuild(build.path) else ""
            version = self.manifests[build.path]
            yield f"build {build.path} (git object {version}){options} on the Docker engine's own network"
        reach = "any named host" if policy.setup.network is None else "the hosts of setup.network"
        if self.hooks:
            yield f"detected hooks: set-up installs pre-commit and the hooks of {HOOKS_CONFIG}, and may reach {reach}"
        if self.packages:
            yield f"detected Debian packages: {' '.join(self.packages)}"
        if self.commands and policy.setup.commands is None:
            yield f"network during set-up only: {reach}"
        yield from self.command_lines(policy)

    def command_lines(self, policy: Policy) -> Iterator[str]:
        """The consent lines that the summaries stand for."""
        yield from (f"detected tool, from conda-forge: {name} {versions}".strip() for name, versions, _ in self.tools)
        if policy.setup.commands is None:
            yield from (f"detected set-up: {command}" for command in self.commands)
        if self.commands and policy.checks.commands is None:
            yield from (f"detected check, tried at the end of set-up: {check.command}" for check in self.checks)


_last_plan: dict[object, SetupPlan] = {}


def detect(view: VisibleTree, policy: Policy, tree: str) -> SetupPlan:
    """A start asks twice, for consent and for the environment, so the last answer is kept."""
    visible = (tree, view.rules.fingerprint, frozenset(view.store.unfetched))
    key = (visible, policy.setup.commands, policy.sandbox.image, policy.sandbox.dockerfile)
    plan = _last_plan.get(key) or _read_plan(view, policy, tree)
    _last_plan.clear()
    _last_plan[key] = plan
    return plan


def _read_plan(view: VisibleTree, policy: Policy, tree: str) -> SetupPlan:
    root = Folder(view, tree)
    own_commands, image, build = policy.setup.commands, None, None
    if dockerfile := policy.sandbox.dockerfile:
        if not root.has(dockerfile):
            raise UsageError(f"The policy's {dockerfile} is not in the commit. Commit it, or correct the path.")
        build = DockerBuild(dockerfile)
    elif not policy.sandbox.image:
        image, build = read_devcontainer(root)
    has_own_image = bool(policy.sandbox.image or image or build)
    declared = Declared(root)
    try:
        found = with_declarations(list(find_projects(root, declared)), declared)
    except UsageError:
        if own_commands is None:
            raise
        found = []
    parts = [part for _, _, part in found]
    detected = [step for part in parts for step in part.toolchain] + [step for part in parts for step in part.install]
    commands = tuple(dict.fromkeys(detected)) if own_commands is None else own_commands
    copied = tuple(use_copied(root.text(build.path), root / build.context)) if build else ()
    if build:
        root.use(*build.ignore_files)
    if own_commands:
        root.use(*files_named_in(own_commands))
    if build or own_commands:
        root.use(*root.names(*ROOT_MANIFESTS))
    # An image and commands that are both the project's own have their own layout.
    ecosystems = [ecosystem for ecosystem, _, _ in found if own_commands is None or (commands and not has_own_image)]
    hooks = Folder(view, tree)
    hooks.use(HOOKS_CONFIG)
    return SetupPlan(
        devcontainer_image=image,
        build=build,
        summaries=tuple(part.summary for part in parts if part.summary and own_commands is None),
        tools=tuple(dict.fromkeys(tool for part in parts for tool in part.tools if own_commands is None)),
        packages=tuple(sorted({name for part in parts for name in part.packages if own_commands is None})),
        toolchain=tuple(dict.fromkeys(step for part in parts for step in part.toolchain if own_commands is None)),
        commands=commands,
        checks=tuple(scoped_checks(root, found)),
        env={name: value for ecosystem in ecosystems for name, value in ecosystem.env.items()},
        offline_env={name: value for ecosystem in ecosystems for name, value in ecosystem.offline_env.items()},
        path=tuple(dict.fromkeys(folder for ecosystem in ecosystems for folder in ecosystem.path)),
        manifests=root.used if commands or build else {},
        copied=copied,
        requirements=tuple(dict.fromkeys(line for part in parts for line in part.requirements)),
        offline_forms={command: form for part in parts for command, form in part.offline_forms.items()},
        has_python=bool(commands) and any(kind is PYTHON for kind, _, _ in found),
        hooks=None if own_commands == () else hooks.used.get(HOOKS_CONFIG),
    )


def files_named_in(commands: Iterable[str]) -> list[str]:
    """Any word may be a script, or a list of packages."""
    words = re.findall(PATH_WORD, " ".join(commands))
    return [*words, "Makefile"] if "make" in words else words


def scoped_checks(root: Folder, found: list[Found]) -> Iterator[Check]:
    neighbours = Neighbours(found)
    for project in found:
        if check := project.part.check:
            yield check._replace(paths=check.paths or neighbours.covered_paths(project))
        if project.part.unchecked:
            yield project.part.unchecked
    if left_out := failing_for(past_the_limit(root, found), TOO_MANY):
        yield left_out


def past_the_limit(root: Folder, found: list[Found]) -> list[str]:
    full = [kind for kind in ECOSYSTEMS if sum(one.ecosystem is kind for one in found) >= MAX_PROJECTS]
    known = {path for one in found for path in (one.folder.path, *one.part.members)}
    markers = [pattern for kind in full for pattern in (*kind.manifests, *kind.other_markers)]
    return [one.path for one in nearby_folders(root) if one.path not in known and one.names(*markers)] if full else []


def find_projects(root: Folder, declared: Declared) -> Iterator[Found]:
    folders = [root, *nearby_folders(root)]
    for ecosystem in ECOSYSTEMS:
        if ecosystem.read_together:
            yield from (Found(ecosystem, *one) for one in ecosystem.read_together(root, folders[1:], declared))
            continue
        covered: set[str] = set()
        count = 0
        for folder in folders:
            is_candidate = folder is root or folder.names(*ecosystem.manifests, *ecosystem.other_markers)
            if not is_candidate or folder.path in covered or is_only_tooling(ecosystem, folder):
                continue
            if part := ecosystem.read(folder):
                yield Found(ecosystem, folder, part)
                covered.update(part.members)
                count += 1
                if count == MAX_PROJECTS or (folder is root and not part.is_umbrella):
                    break


def is_only_tooling(ecosystem: Ecosystem, folder: Folder) -> bool:
    """A project in another language often keeps a package.json for a formatter or a few browser tests."""
    others = [pattern for other in ECOSYSTEMS if "package.json" not in other.manifests for pattern in other.manifests]
    if "package.json" not in ecosystem.manifests or folder.has("index.js"):
        return False
    if not set(folder.names(*others)) - set(MAKEFILES):  # which any project may have
        return False
    package = folder.json("package.json")
    is_a_project = any(package.get(key) for key in ("dependencies", "workspaces", "main", "exports", "bin", "files"))
    return bool(package.get("devDependencies")) and not is_a_project


def nearby_folders(root: Folder) -> list[Folder]:
    def beneath(folder: Folder) -> list[Folder]:
        names = (name for name in folder.subfolders() if not NOT_PROJECTS.fullmatch(name))
        return [folder / name for name in list(names)[:MAX_FOLDERS]]

    return [*beneath(root), *[folder for name in GROUPING_FOLDERS for folder in beneath(root / name)][:MAX_FOLDERS]]
