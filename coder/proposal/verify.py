"""Tests exactly one tree, and compares with the code before it, in sandboxes that the model has never touched."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from coder.proposal.evidence import CheckResult, Evidence
from coder.proposal.tally import Tally
from coder.proposal.tampering import is_test_file, lost_tests
from coder.proposal.trial import Bench, Trial, run_trial

CHECK_SECONDS = 900


def complaints(output: str) -> Counter[str]:
    return Counter(re.sub(r"\d+", "", line).strip() for line in output.splitlines())


def failed_before(now: Trial, base: Trial) -> bool:
    if base.passed or not now.finished:
        return False
    if now.tally.problems:
        return now.tally.problems <= base.tally.problems and now.tally.passed >= base.tally.passed
    # A linter, say: nothing is new if each complaint was there before, line numbers and times aside.
    return now.tally.failed <= base.tally.failed and complaints(now.output) <= complaints(base.output)


def no_longer_run(command: str, now: Tally, before: Tally) -> Iterator[str]:
    if now.passes and (gone := before.test_names() - now.test_names()):
        yield from (f"{name} no longer runs" for name in sorted(gone)[:20])
    elif (fewer := before.ran - now.ran) > 0:
        yield f"`{command}` runs {fewer} fewer of the tests than before"


def reproducers(now: Tally, old: Tally) -> frozenset[str]:
    # A test that only fails to import a new name says nothing about the bug.
    if len(old.problems) <= old.import_errors or now.ran < old.ran:
        return frozenset()
    return old.failures & now.passes if now.passes else old.failures


class Verifier:
    def __init__(self, bench: Bench, base_tree: str, progress: Callable[[str], None], seconds: float) -> None:
        self._bench = bench
        self._base = base_tree
        self._progress = progress
        self._deadline = time.monotonic() + seconds
        self._trials: dict[tuple[str, str], Trial] = {}

    def verify(self, tree: str, test_command: str | None, checks: Sequence[str]) -> Evidence:
        store = self._bench.view.store
        changes = list(store.changes(self._base, tree))
        new_tests = {change.path: change.new for change in changes if is_test_file(change.path)}
        old_code = store.edit(self._base, new_tests)
        results, lost, reproduced_by = [], lost_tests(store, changes), set[str]()
        for command in dict.fromkeys([*filter(None, [test_command]), *checks]):
            now = self._trial(tree, command, "the proposal")
            results.append(self._judge(command, now, command == test_command))
            if not now.tally.ran or results[-1].outcome == "failed":
                continue
            lost += no_longer_run(command, now.tally, self._trial(self._base, command, "the base").tally)
            if now.passed and test_command in (None, command):
                old = self._trial(old_code, command, "the old code").tally
                lost += no_longer_run(command, now.tally, old)
                reproduced_by |= reproducers(now.tally, old)
        return Evidence(
            tree=tree,
            checks=tuple(results),
            lost_tests=tuple(dict.fromkeys(lost)),
            reproduced_by=tuple(sorted(reproduced_by)),
        )

    def _trial(self, tree: str, command: str, what: str) -> Trial:
        if (tree, command) not in self._trials:
            self._progress(f"Testing {what} in a fresh sandbox: {command}")
            seconds = max(1.0, min(CHECK_SECONDS, self._deadline - time.monotonic()))
            self._trials[tree, command] = run_trial(self._bench, tree, command, seconds)
        return self._trials[tree, command]

    def _judge(self, command: str, now: Trial, is_the_models: bool) -> CheckResult:
        # Some projects' own checks always rewrite a file.
        excused = now.altered and not is_the_models and self._trial(self._base, command, "the base").altered
        altered = sorted(now.altered - (excused or set()))
        passed = now.passed and not altered
        old_news = not (passed or altered or is_the_models) and failed_before(
            now, self._trial(self._base, command, "the base")
        )
        note = f"\nThe command changed {', '.join(altered[:10])}, so it did not test the proposed files." * bool(
            altered
        )
        return CheckResult(
            command=command,
            chosen_by="model" if is_the_models else "project",
            outcome="passed" if passed else "failed before" if old_news else "failed",
            tests_passed=now.tally.passed,
            failures=tuple(sorted(now.tally.problems)),
            output="" if passed else now.output + note,
        )
