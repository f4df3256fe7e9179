"""A process's way to the credential manager."""

from collections.abc import Iterator
from contextlib import contextmanager

from coder.errors import CoderError
from coder.settings import Settings


class LoginNeeded(CoderError):
    """No credential could be had. The task parks, and can resume."""

    exit_code = 3


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @contextmanager
    def leased(self, task_id: str) -> Iterator[None]:
        yield
