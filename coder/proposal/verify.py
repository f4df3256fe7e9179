"""Tests exactly one tree, in sandboxes that the model has never touched."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coder.proposal.evidence import CheckResult, Evidence
from coder.proposal.objects import ObjectStore
from coder.proposal.tally import Tally, read_tally
from coder.proposal.tampering import is_test_file, lost_tests
from sandbox.session import Sandbox

CHECK_SECONDS = 900
KEPT_OUTPUT = 6000


@dataclass(frozen=True)
class Run:
    passed: bool
    finished: bool
    tally: Tally
    output: str


@dataclass(frozen=True)
class Verifier:
    store: ObjectStore
    base_tree: str
    offline_sandbox: Callable[[str], Sandbox]
    progress: Callable[[str], None]
    deadline: float = float("inf")

    def verify(self, tree: str, test_command: str | None, checks: Sequence[str]) -> Evidence:
        changes = list(self.store.changes(self.base_tree, tree))
        commands = list(dict.fromkeys([*filter(None, [test_command]), *checks]))
        runs = {command: self._run(tree, command, "the proposal") for command in commands}
        results = [self._judge(command, run, command == test_command) for command, run in runs.items()]
        reproduced_by: set[str] = set()
        if any(not is_test_file(change.path) for change in changes):
            tests = {change.path: change.new for change in changes if is_test_file(change.path)}
            old_code = self.store.edit(self.base_tree, tests)
            for command in [test_command] if test_command else commands:
                if runs[command].passed and runs[command].tally.passed:
                    old = self._run(old_code, command, "the old code").tally
                    # A test that only fails to import a new name says nothing about the bug.
                    reproduced_by |= (
                        old.failures if len(old.failures) + len(old.load_errors) > old.import_errors else set()
                    )
        return Evidence(
            tree=tree,
            checks=tuple(results),
            lost_tests=tuple(lost_tests(self.store, changes)),
            reproduced_by=tuple(sorted(reproduced_by)),
        )

    def _run(self, tree: str, command: str, what: str) -> Run:
        """A sandbox each, so that no command can prepare the ground for the next."""
        self.progress(f"Testing {what} in a fresh sandbox: {command}")
        seconds = max(1.0, min(CHECK_SECONDS, self.deadline - time.monotonic()))
        with self.offline_sandbox(tree) as sandbox:
            done = sandbox.run(f"set -o pipefail\n{command}", seconds)
        finished = done.stopped in (None, "background")
        output = done.output if finished else f"{done.output}\n[stopped at the {done.stopped} limit]"
        # A command that spells out a runner's summary proves nothing by printing it.
        staged = re.search(r"\d+ pass|Ran \d+ test|[#ℹ] pass", command)  # noqa: RUF001
        tally = read_tally("" if staged else output)
        return Run(finished and done.code == 0 and not tally.failed, finished, tally, output)

    def _judge(self, command: str, run: Run, is_the_models: bool) -> CheckResult:
        failures = run.tally.failures | run.tally.load_errors
        old_news = not run.passed and not is_the_models and self._failed_before(command, run)
        return CheckResult(
            command=command,
            chosen_by="model" if is_the_models else "project",
            outcome="passed" if run.passed else "failed before" if old_news else "failed",
            tests_passed=run.tally.passed,
            failures=tuple(sorted(failures)),
            output="" if run.passed else run.output[-KEPT_OUTPUT:],
        )

    def _failed_before(self, command: str, run: Run) -> bool:
        base = self._run(self.base_tree, command, "the base commit")
        if base.passed or not run.finished:
            return False
        if failures := run.tally.failures | run.tally.load_errors:
            known = base.tally.failures | base.tally.load_errors
            return failures <= known and run.tally.passed >= base.tally.passed
        # A linter, say: nothing is new if each complaint was there before, line numbers and times aside.
        return run.tally.failed <= base.tally.failed and complaints(run.output) <= complaints(base.output)


def complaints(output: str) -> Counter[str]:
    return Counter(re.sub(r"\d+", "", line).strip() for line in output.splitlines())
