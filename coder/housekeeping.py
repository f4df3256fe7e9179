"""Finds what the state folder no longer needs. The journal, consents and the drafts of live tasks always stay."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from coder.errors import CoderError
from coder.home import state_folder
from coder.journal.store import Journal
from coder.locks import task_lock
from sandbox.garbage import Item
from sandbox.leases import EVERYTHING, unleased

SETTLED = ("committed", "discarded")
HOUR = 3600  # far longer than a new task takes to get its first lease
WEEK = 7 * 24 * HOUR


def tidy_state(everything: bool, dry_run: bool) -> Iterator[Item]:
    """Yields only what goes. While another process is at work, nothing does."""
    with unleased(state_folder("locks"), [EVERYTHING]) as idle:
        for kind, reason, paths in _unneeded(0 if everything else WEEK) if idle else ():
            if paths:
                size = sum(map(_size, paths))
                for path in [] if dry_run else paths:
                    _remove(path)
                yield Item(kind, f"{len(paths)} in {paths[0].parent}", size, reason, True)


def _unneeded(age: float) -> Iterator[tuple[str, str, list[Path]]]:
    tasks = Journal().tasks(None)
    status = {task.id: task.status for task in tasks}

    def older(folder: str, seconds: float, pattern: str = "*") -> list[Path]:
        return [path for path in state_folder(folder).glob(pattern) if time.time() - path.lstat().st_mtime >= seconds]

    def is_finished(demo: Path) -> bool:
        own = [task.status for task in tasks if Path(task.repository).is_relative_to(demo.resolve())]
        return all(status in SETTLED for status in own) if own else demo in older("demo", HOUR)

    yield "scope lists", "made again on use", older("scopes", age)
    yield "demo projects", "finished", list(filter(is_finished, older("demo", age, "billing-*")))
    drafts = older("tasks", HOUR)
    yield "drafts", "of no task", [draft for draft in drafts if status.get(draft.name, "discarded") == "discarded"]
    locks = older("locks", 0, "task-*.lock")
    yield "locks", "of settled tasks", [lock for lock in locks if status.get(_task_of(lock)) in SETTLED]


def _task_of(lock: Path) -> str:
    return lock.stem.removeprefix("task-")


def _size(path: Path) -> int:
    return sum(entry.lstat().st_size for entry in (path, *path.rglob("*")))


def _remove(path: Path) -> None:
    if path.suffix == ".lock":
        with suppress(CoderError), task_lock(_task_of(path), wait=0):
            path.unlink(missing_ok=True)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
