"""Tests exactly one tree, and compares with the code before it, in sandboxes that the model has never touched."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from coder.proposal.evidence import CheckResult, Evidence, HookReport
from coder.proposal.flags import flags, is_new_name
from coder.proposal.lab import Lab
from coder.proposal.tally import IMPORT, Tally
from coder.proposal.tampering import is_test_file, lost_tests
from coder.proposal.triage import triage
from coder.proposal.trial import narrowed
from policies.globs import GlobList

HOOKS = "the pre-commit hooks"
LIKELY_TESTS = re.compile(r"test|spec")
POLL_SECONDS = 0.1


class Finding(NamedTuple):
    result: CheckResult
    lost: list[str]
    reproduced_by: frozenset[str]


def no_longer_run(command: str, now: Tally, before: Tally) -> Iterator[str]:
    if now.passes and (gone := before.test_names() - now.test_names()):
        yield from (f"{name} no longer runs" for name in sorted(gone)[:20])
    elif (fewer := before.ran - now.ran) > 0:
        yield f"`{command}` runs {fewer} fewer of the tests than before"


def passing(tests: frozenset[str], run: Tally) -> frozenset[str]:
    if run.passes:
        return tests & run.passes
    return tests - run.failures if run.passed else frozenset()


class Verification:
    """Under way from its creation until it is closed."""

    def __init__(self, lab: Lab, tree: str, test_command: str | None, hooks: Callable[[], HookReport]) -> None:
        self._lab, self._tree, self._test_command = lab, tree, test_command
        self._store = store = lab.view.store
        self._changes = changes = list(store.changes(lab.base, tree))
        self._old_code = store.edit(lab.base, {path: new for path, _, new in changes if is_test_file(path)})
        wanted = dict.fromkeys([*filter(None, [test_command]), *(lab.checks.commands or ())])
        commands = list(filter(self._is_affected, wanted))
        self._first_runs = {command: lab.start(tree, command) for command in commands}
        # Tests will be compared whatever their result. A linter that passes needs no other run.
        for command in commands:
            if command == test_command or LIKELY_TESTS.search(command):
                if test_command in (None, command):
                    lab.start(self._old_code, command)
                lab.start(lab.base, command)
        self._from_the_diff = Evidence(
            tree=tree,
            lost_tests=tuple(lost_tests(store, changes)),
            flags=tuple(flags(store, changes)),
            unaffected=tuple(command for command in wanted if command not in commands),
        )
        self._judges = ThreadPoolExecutor(len(commands) + 1)
        self._hooks = self._judges.submit(hooks)
        self._findings = {command: self._judges.submit(self._examine, command) for command in commands}

    def wait(self, until: Callable[[float], bool]) -> None:
        """For the end, or until the condition holds for the seconds waited. Raises if a sandbox fails."""
        began = time.monotonic()
        running: set[Future[Any]] = {self._hooks, *self._findings.values()}
        while running:
            done, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
            for future in done:
                future.result()
            if until(time.monotonic() - began):
                return

    @property
    def is_looking_into_a_failure(self) -> bool:
        return any(
            _has_result(run) and not run.result().passed and not self._findings[command].done()
            for command, run in self._first_runs.items()
        )

    def evidence(self) -> Evidence:
        """As far as it has come."""
        found = {command: future.result() for command, future in self._findings.items() if _has_result(future)}
        hooks = self._hooks.result() if _has_result(self._hooks) else None
        results = tuple(finding.result for finding in found.values())
        lost = [*self._from_the_diff.lost_tests, *(line for finding in found.values() for line in finding.lost)]
        reproduced_by = {test for finding in found.values() for test in finding.reproduced_by}
        return self._from_the_diff.model_copy(
            update={
                "checks": results,
                "hooks": hooks or HookReport(),
                "lost_tests": tuple(dict.fromkeys(lost)),
                "reproduced_by": tuple(sorted(reproduced_by.difference(*(result.flaky for result in results)))),
                "pending": (*(command for command in self._findings if command not in found), *[HOOKS] * (not hooks)),
            }
        )

    def close(self) -> None:
        self._lab.close()
        self._judges.shutdown()

    def _is_affected(self, command: str) -> bool:
        paths = self._lab.checks.options_of(command).paths
        if paths is None or command == self._test_command:
            return True
        globs = GlobList(paths, str.casefold, grants=True)
        return any(globs.match(change.path) for change in self._changes)

    def _examine(self, command: str) -> Finding:
        lab = self._lab
        found = triage(lab, self._tree, command)
        now, flaky = found.trial.tally, found.flaky
        lost: list[str] = []
        reproduced_by = frozenset[str]()
        if now.ran and found.outcome not in ("failed", "timed out"):
            compared = [lab.start(lab.base, command)]
            if self._test_command in (None, command):
                compared.append(lab.start(self._old_code, command))
                reproduced_by, unstable = self._reproducers(command, now, compared[-1].result().tally)
                flaky |= unstable
            lost = [line for run in compared for line in no_longer_run(command, now, run.result().tally)]
        elif found.outcome == "passed" and LIKELY_TESTS.search(command):
            lost = list(no_longer_run(command, now, lab.start(lab.base, command).result().tally))
        result = CheckResult(
            command=command,
            chosen_by="model" if command == self._test_command else "project",
            is_a_check=lab.is_a_check(command),
            outcome=found.outcome,
            tests_passed=now.passed,
            failures=tuple(sorted(now.problems)),
            already_failing=tuple(sorted(found.old)),
            flaky=tuple(sorted(flaky)),
            output="" if found.outcome == "passed" else found.report,
        )
        return Finding(result, lost, reproduced_by)

    def _reproducers(self, command: str, now: Tally, old: Tally) -> tuple[frozenset[str], frozenset[str]]:
        """The tests that pass now and fail on the old code, twice each; and those that did so only once."""
        names = {test: old.missing.get(test) for test in passing(old.failures, now)}
        absent = {
            name
            for name in set(names.values())
            if name == IMPORT or (name and is_new_name(self._store, self._changes, name))
        }
        tests = frozenset(test for test, name in names.items() if name not in absent)
        if not tests or now.ran < old.ran:
            return frozenset(), frozenset()
        alone = narrowed(command, tests)
        before, after = (self._lab.start(tree, command, alone, 1) for tree in (self._old_code, self._tree))
        confirmed = passing(tests & before.result().tally.failures, after.result().tally)
        return confirmed, tests - confirmed


def _has_result(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None
