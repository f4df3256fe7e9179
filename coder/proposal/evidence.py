"""What coder itself saw when it tested a tree."""

from typing import Literal

from coder.frozen import Frozen


class CheckResult(Frozen):
    command: str
    chosen_by: Literal["model", "project"]
    outcome: Literal["passed", "failed", "failed before"]
    tests_passed: int
    failures: tuple[str, ...] = ()
    output: str = ""  # the end of it, after a failure


class Evidence(Frozen):
    tree: str
    checks: tuple[CheckResult, ...] = ()
    lost_tests: tuple[str, ...] = ()
    reproduced_by: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()  # commands that had not finished

    @property
    def failed(self) -> list[CheckResult]:
        return [check for check in self.checks if check.outcome == "failed"]

    @property
    def doubt(self) -> str | None:
        """Why the tree is not verified."""
        deciding = [check for check in self.checks if check.chosen_by == "model"] or self.checks
        if self.failed:
            return f"`{self.failed[0].command}` fails"
        if self.lost_tests:
            return self.lost_tests[0]
        if not deciding:
            return "there is no test command and the project has no checks"
        if unpassed := [check for check in deciding if check.outcome != "passed"]:
            return f"`{unpassed[0].command}` fails, as it did before the change"
        if not any(check.tests_passed for check in deciding):
            return f"`{deciding[0].command}` ran no test that coder could count"
        return None
