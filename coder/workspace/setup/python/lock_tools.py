"""The tools that write lock files, and the command with which each installs from its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Selection(NamedTuple):
    """What the tests need."""

    has_dependencies: bool  # of the project's own
    extras: Sequence[str]
    groups: Sequence[str]


class LockTool(NamedTuple):
    program: str
    package: str  # that has the program, unless it is there anyway
    # These make it refuse a stale lock file, leave that file as it is, and install only the dependencies.
    arguments: str
    selecting: Callable[[Selection], list[str]]
    locks_pyproject: bool = True

    def command(self, selection: Selection) -> list[str]:
        return [self.program, *self.arguments.split(), *self.selecting(selection)]


def _for_uv(selection: Selection) -> list[str]:
    return [f"--extra={name}" for name in selection.extras] + [f"--group={name}" for name in selection.groups]


def _for_poetry(selection: Selection) -> list[str]:
    """Its main group exists only if it holds something."""
    main = ["main"] if selection.has_dependencies or selection.extras else []
    return [f"--only={','.join([*main, *selection.groups])}", *(f"--extras={name}" for name in selection.extras)]


def _for_pdm(selection: Selection) -> list[str]:
    """Where no development group is named, it would install them all."""
    named = [f"--group={name}" for name in (*selection.extras, *selection.groups)]
    return named if selection.groups else ["--prod", *named]


def _for_pipenv(selection: Selection) -> list[str]:
    categories = ["dev-packages" if name == "dev" else name for name in selection.groups]
    return [f"--categories={','.join(['packages', *categories])}"]


# By lock file. Of several, the first is used.
LOCK_TOOLS = {
    "uv.lock": LockTool("uv", "", "sync --locked --inexact --no-install-project --no-default-groups", _for_uv),
    "poetry.lock": LockTool("poetry", "poetry", "install --no-root --no-interaction", _for_poetry),
    # The extra pins PDM's own dependencies, whose new releases break it.
    "pdm.lock": LockTool(
        "pdm", "pdm[locked]", "install --check --frozen-lockfile --no-self --fail-fast --skip=:all", _for_pdm
    ),
    "Pipfile.lock": LockTool("pipenv", "pipenv", "install --deploy", _for_pipenv, locks_pyproject=False),
}
