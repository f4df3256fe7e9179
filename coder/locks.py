"""One process at a time works on a task. The system frees the lock when that process dies."""

from collections.abc import Iterator
from contextlib import contextmanager

from coder.errors import CoderError
from coder.home import state_folder


@contextmanager
def task_lock(task_id: str, wait: float = 0.5) -> Iterator[None]:
    """Waits a moment by default, because `is_locked` takes the lock to look at it."""
    from filelock import FileLock, Timeout

    lock = FileLock(state_folder("locks") / f"task-{task_id}.lock")
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise CoderError(f"Another coder process has task {task_id} open. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(task_id: str) -> bool:
    try:
        with task_lock(task_id, wait=0):
            return False
    except CoderError:
        return True
