"""Errors that reach the user as one message and an exit code, never as a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from coder.ui.text import warn


class CoderError(Exception):
    """Something failed. The message names the cause and the next step."""

    exit_code = 1


class UsageError(CoderError):
    """Bad usage, settings or policy, or missing consent."""

    exit_code = 2


def explain(error: Exception) -> tuple[str, int] | None:
    """The message and exit code for a failure that is not a bug in coder."""
    if isinstance(error, CoderError):
        return str(error), error.exit_code
    # Imported late, so that a command that succeeds never pays for them.
    import sqlite3

    from git import CommandError

    from policies.resolved import PolicyError
    from sandbox.errors import SandboxError

    match error:
        case PolicyError():
            return str(error), UsageError.exit_code
        case SandboxError():
            return str(error), 1
        case CommandError():
            return f"git failed:{error.stderr or error}\nCheck the repository with `git status`.", 1
        case OSError() | sqlite3.Error():
            return f"{error}\nCheck the free space and permissions there and in CODER_HOME, then try again.", 1
    return None


@contextmanager
def reported(exit_code: int | None = None) -> Iterator[None]:
    """Turn a failure into its message and an exit."""
    try:
        yield
    except Exception as error:
        if not (explained := explain(error)):
            raise
        warn(f"coder: {explained[0]}")
        sys.exit(exit_code or explained[1])
