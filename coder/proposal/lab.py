"""Runs trials side by side, each only once, and ends them all on demand."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from coder.proposal.baselines import Baselines
from coder.proposal.trial import Bench, Trial, run_trial
from policies.resolved import Checks
from sandbox.session import Sandbox

SIDE_BY_SIDE = max(2, min(4, (os.cpu_count() or 1) // 2))


class Lab:
    def __init__(
        self, bench: Bench, base: str, baselines: Baselines, checks: Checks, seconds: float, show: Callable[[str], None]
    ) -> None:
        self.view, self.ignores, self.base, self.checks = bench.view, bench.ignores, base, checks
        self._bench = bench
        self._baselines = baselines
        self._deadline = time.monotonic() + seconds
        self._show = show
        # The model's own command has a lane to itself, so that it never waits behind a slow check.
        self._lanes = {is_a_check: ThreadPoolExecutor(SIDE_BY_SIDE) for is_a_check in (True, False)}
        self._trials: dict[tuple[str, str, int], Future[Trial]] = {}
        self._sandboxes: list[Sandbox] = []
        self._closed = False
        self._lock = threading.Lock()

    def is_a_check(self, command: str) -> bool:
        return command in (self.checks.commands or ())

    def limit(self, seconds: float) -> float:
        return max(1.0, min(seconds, self._deadline - time.monotonic()))

    def start(self, tree: str, command: str, variant: str | None = None, attempt: int = 0) -> Future[Trial]:
        """`variant` runs in the command's place. Each `attempt` is a run of its own."""
        run = (tree, variant or command, attempt)
        with self._lock:
            if self._closed:
                raise CancelledError
            if run not in self._trials:
                self._trials[run] = self._known(command, run) or self._lanes[self.is_a_check(command)].submit(
                    self._run, command, run
                )
            return self._trials[run]

    def launch(self, tree: str) -> Sandbox:
        sandbox = self._bench.launch(tree)
        with self._lock:
            if not self._closed:
                self._sandboxes.append(sandbox)
                return sandbox
        sandbox.close()
        raise CancelledError

    def close(self) -> None:
        """Waits only for a start under way: abandoning it would leave containers that never started."""
        with self._lock:
            self._closed = True
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)
        for sandbox in self._sandboxes:
            sandbox.close()
        for lane in self._lanes.values():
            lane.shutdown()

    def _known(self, command: str, run: tuple[str, str, int]) -> Future[Trial] | None:
        if run[0] != self.base or not (trial := self._baselines.find(run, self.checks.options_of(command).timeout)):
            return None
        known: Future[Trial] = Future()
        known.set_result(trial)
        return known

    def _run(self, command: str, run: tuple[str, str, int]) -> Trial:
        tree, variant, _ = run
        self._show(f"Testing in a fresh sandbox: {command}")
        timeout = self.checks.options_of(command).timeout
        trial = run_trial(self.launch(tree), self.view, tree, variant, self.limit(timeout))
        if tree == self.base:
            self._baselines.keep(trial, run, timeout)
        return trial
