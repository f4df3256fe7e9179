"""The peak of the summed memory of all processes beneath this one. Those inside a container belong to the engine."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

PAUSE_SECONDS = 0.005
FORKED_WITHOUT_EXEC = 0x40
# Between vfork and exec a child shows its parent's memory as its own, so a fork counts only once it has lasted.
FORK_SECONDS = 0.1
SIZES = re.compile(r"^(?:Rss|Pss): +(\d+) kB", re.MULTILINE)


def _parent_and_flags(pid: int) -> tuple[int, int]:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields[1]), int(fields[6])


def _pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


class Peak:
    """In bytes. Make it before the launch."""

    def __init__(self) -> None:
        self.rss = self.pss = 0
        self._earlier = _pids()
        self._first_seen: dict[int, float] = {}

    def watch(self, process: subprocess.Popen) -> None:
        while process.poll() is None:
            self._sample()
            time.sleep(PAUSE_SECONDS)

    def _sample(self) -> None:
        rss = pss = 0
        for pid in self._descendants():
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):  # it has ended
                resident, proportional = map(int, SIZES.findall(Path(f"/proc/{pid}/smaps_rollup").read_text()))
                rss, pss = rss + resident * 1024, pss + proportional * 1024
        self.rss, self.pss = max(self.rss, rss), max(self.pss, pss)

    def _descendants(self) -> list[int]:
        now, alive = time.monotonic(), _pids()
        self._earlier &= alive
        parents, flags = {}, {}
        for pid in alive - self._earlier:
            with suppress(FileNotFoundError, ProcessLookupError):
                parents[pid], flags[pid] = _parent_and_flags(pid)
        family = [os.getpid()]
        for member in family:
            family += [pid for pid, parent in parents.items() if parent == member]
        return [
            pid
            for pid in family[1:]
            if now - self._first_seen.setdefault(pid, now) > FORK_SECONDS or not flags[pid] & FORKED_WITHOUT_EXEC
        ]
