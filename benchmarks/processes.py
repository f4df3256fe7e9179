"""Runs a program, and keeps track of every process that it starts, detached or not. Linux only."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
RUN_SECONDS = 1800
LINGER_SECONDS = 60


class Ended(NamedTuple):
    launched: float
    exited: float
    output: str

    @property
    def seconds(self) -> float:
        return self.exited - self.launched


def adopt_orphans() -> None:
    """A process that detaches then becomes a child of this one."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise SystemExit("This kernel does not let a process adopt orphans, so detached ones cannot be measured.")


def wait_for_orphans() -> None:
    """Such as coder's credential manager, which would give the next run a head start."""
    deadline = time.monotonic() + LINGER_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.05)
        raise SystemExit(f"A process of the last run is still there after {LINGER_SECONDS} s. See `ps f`.")


def timed(
    command: Sequence[str | Path],
    folder: Path,
    env: dict[str, str],
    wait: Callable[[subprocess.Popen], object] = subprocess.Popen.wait,
) -> Ended:
    # Files, since a pipe would stay open for as long as a detached child lives.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        launched = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        # A wait with a timeout polls, and would round the time up by as much as 50 ms.
        signal.signal(signal.SIGALRM, lambda *_: process.kill())
        signal.alarm(RUN_SECONDS)
        wait(process)
        exited = time.monotonic()
        signal.alarm(0)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            said = output.read()[-2000:] + errors.read()[-2000:]
            raise SystemExit(f"`{' '.join(map(str, command))}` exited with {process.returncode}:\n{said}")
        return Ended(launched, exited, output.read())
