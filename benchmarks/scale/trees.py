"""Three repositories that hold the same files to work on, among ever more others."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.cache import DJANGO, commit_all, django_repository, git, once

SMALL = 100
OWN_FILES = {
    ".coder/policy.toml": "[checks]\ncommands = []\n",
    "sums/calc.py": "def add(a, b):\n    return a - b\n",
    "sums/test_calc.py": (
        "import unittest\n\nfrom calc import add\n\n\nclass Add(unittest.TestCase):\n"
        "    def test_two(self):\n        self.assertEqual(add(2, 2), 4)\n"
    ),
}


def _small(folder: Path) -> None:
    django = django_repository()
    for name in git(django, "ls-files", "django/utils", "docs/topics").splitlines()[: SMALL - len(OWN_FILES)]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(django / name, folder / name)


def _django(folder: Path) -> None:
    shutil.copytree(django_repository(), folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))


def _tenfold(folder: Path) -> None:
    _django(folder)
    for number in range(1, 10):
        _django(copy := folder / f"part{number}")
        # Otherwise git would store, and coder read, each file's content only once.
        for path in filter(Path.is_file, copy.rglob("*")):
            with path.open("a") as file:
                file.write("\n" * number)


FILLS: dict[str, Callable[[Path], None]] = {"small": _small, "django": _django, "tenfold": _tenfold}


def tree(name: str) -> Path:
    def make(folder: Path) -> None:
        FILLS[name](folder)
        for path, text in OWN_FILES.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)
        commit_all(folder)

    return once(f"scale-{name}-{DJANGO}", make)


def restore(repository: Path) -> None:
    """Undo what approvals and uncommitted edits left."""
    git(repository, "reset", "--quiet", "--hard")
    git(repository, "clean", "--quiet", "--force", "sums")
    for branch in git(repository, "branch", "--list", "coder/*").split():
        git(repository, "branch", "--quiet", "--delete", "--force", branch)
