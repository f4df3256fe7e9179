"""What coder itself saw when it tested a tree."""

from typing import Literal

from pydantic import Field

from coder.frozen import Frozen

Result = Literal["passed", "failed", "failed before", "flaky", "timed out"]
UNPASSED = {
    "failed before": "fails, as it did before the change",
    "flaky": "never passed as a whole, because of flaky tests",
    "timed out": "ran out of time, on the old code too",
}


class CheckResult(Frozen):
    command: str  # or a hook's name
    chosen_by: Literal["model", "project"]
    outcome: Result
    tests_passed: int
    failures: tuple[str, ...] = ()
    output: str = ""  # after a failure: each test's assertion, or else the end of what was printed
    already_failing: tuple[str, ...] = ()  # those of the failures that the base has too
    flaky: tuple[str, ...] = ()
    is_a_check: bool = True  # the model may have chosen one of the project's own


class HookReport(Frozen):
    results: tuple[CheckResult, ...] = ()
    not_run: tuple[str, ...] = ()  # each with its reason
    fixed: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # files that the hooks would change, and that stay as they are


class Evidence(Frozen):
    tree: str
    checks: tuple[CheckResult, ...] = ()
    hooks: HookReport = Field(default_factory=HookReport)
    lost_tests: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # for the reviewer; they decide nothing
    reproduced_by: tuple[str, ...] = ()
    unaffected: tuple[str, ...] = ()  # checks whose paths the change does not touch
    pending: tuple[str, ...] = ()  # commands that had not finished
    error: str = ""  # why they never will

    @property
    def failed(self) -> list[CheckResult]:
        return [check for check in (*self.checks, *self.hooks.results) if check.outcome == "failed"]

    @property
    def doubt(self) -> str | None:
        """Why the tree is not verified."""
        deciding = [check for check in self.checks if check.chosen_by == "model"] or self.checks
        if self.failed:
            return f"`{self.failed[0].command}` fails"
        if self.lost_tests:
            return self.lost_tests[0]
        if self.pending:
            return f"`{self.pending[0]}` has not finished" + f": {self.error}" * bool(self.error)
        if not deciding:
            checks = "no check covers the changed files" if self.unaffected else "the project has no checks"
            return f"there is no test command and {checks}"
        for check in self.checks:
            # A check that never ends could hide a new failure.
            if check.outcome == "timed out" or (check in deciding and check.outcome != "passed"):
                return f"`{check.command}` {UNPASSED[check.outcome]}"
        if not any(check.tests_passed for check in deciding):
            return f"`{deciding[0].command}` ran no test that coder could count"
        return None
