"""What each language's file provides."""

import glob
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from coder.workspace.setup.declared.project import Declared
from coder.workspace.setup.files import Folder

MAX_PROJECTS = 8  # of one ecosystem


class Check(NamedTuple):
    command: str
    trial: str  # succeeds if the command can start, and leaves the caches warm
    report: str | None = None  # a pattern for the JUnit or TAP files that it writes
    paths: tuple[str, ...] | None = None  # it runs only for a change to one of these; None is any change


class Tool(NamedTuple):
    """A toolchain, by its name on conda-forge."""

    package: str
    versions: str = ""  # all that the project allows, in conda's notation: ">=20", "3.12.*", "18.*|20.*"
    probe: str = ""  # prints the version of an image's own copy, which serves if it is allowed


@dataclass(frozen=True)
class Part:
    """One project, with its workspace members."""

    install: Sequence[str]
    requirements: Sequence[str]  # as a person would name them
    summary: str = ""  # for the consent: "Python 3.12; this project and its `test` extra, from uv.lock"
    tools: Sequence[Tool] = ()
    packages: Sequence[str] = ()  # Debian's
    toolchain: Sequence[str] = ()  # commands that see no project file, and run once for all projects
    check: Check | None = None
    unchecked: Check | None = None  # for the folders that the check passes over
    members: Sequence[str] = ()
    uses: Sequence[str] | None = None  # the folders of the other projects in its language that it needs; None is all
    is_umbrella: bool = False  # it only holds tools for projects in its subfolders
    offline_forms: Mapping[str, str] = field(default_factory=dict)  # what a rebuild runs in an install command's place


@dataclass(frozen=True)
class Ecosystem:
    manifests: tuple[str, ...]  # patterns for the names of files that hold requirements
    read: Callable[[Folder], Part | None] = lambda _: None
    # In place of `read`, where a project's set-up depends on its neighbours. It gets the root and the likely folders.
    read_together: Callable[[Folder, Sequence[Folder], Declared], Iterable[tuple[Folder, Part]]] | None = None
    other_markers: tuple[str, ...] = ()  # files that may mark a project, and as often do not
    env: Mapping[str, str] = field(default_factory=dict)
    offline_env: Mapping[str, str] = field(default_factory=dict)  # added once set-up is over
    path: tuple[str, ...] = ()


def failing_for(folders: Iterable[str], reason: str) -> Check | None:
    """For folders that no check covers. Without it, their neighbours' checks would verify a change to them."""
    paths = tuple(f"/{glob.escape(path)}/" for path in folders)
    return Check(f"echo {shlex.quote(reason)}; false", trial="true", paths=paths) if paths else None


def apt_install(packages: str) -> str:
    return f"apt-get update -qq && apt-get install -qy --no-install-recommends {packages}"
