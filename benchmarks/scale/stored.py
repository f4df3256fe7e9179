"""Fills a journal with copies of the tasks that it holds, since running a thousand would take an hour."""

import itertools
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

COPY_TASK = "INSERT INTO tasks SELECT ?, repository, key, title, created - 1, status FROM tasks WHERE id = ?"
COPY_EVENTS = "INSERT INTO events SELECT ?, number, at, step, body FROM events WHERE task = ?"


def multiply_tasks(home: Path, total: int) -> None:
    stores = home / "state/tasks"
    with closing(sqlite3.connect(home / "state/journal.db")) as journal, journal:
        originals = [task for [task] in journal.execute("SELECT id FROM tasks")]
        for original in itertools.islice(itertools.cycle(originals), total - len(originals)):
            copy = secrets.token_hex(4)
            journal.execute(COPY_TASK, (copy, original))
            journal.execute(COPY_EVENTS, (copy, original))
            if (stores / original).exists():  # not after a discard
                shutil.copytree(stores / original, stores / copy)
