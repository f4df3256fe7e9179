"""What the tests showed, as lines with a style each. The first line is the verdict."""

from collections.abc import Iterator

from coder.journal.state import State
from coder.proposal.evidence import CheckResult
from coder.ui.text import Line, count, one_line


def evidence(state: State) -> Iterator[Line]:
    if state.doubt:
        yield one_line(f"NOT VERIFIED: {state.doubt}."), "bold yellow"
    else:
        yield "Verified: exactly this change passed in a fresh offline sandbox.", "bold green"
    if not state.evidence:
        return
    yield from map(check_line, state.evidence.checks)
    yield from ((f"  {one_line(finding)}", "yellow") for finding in state.evidence.lost_tests)
    if tests := state.evidence.reproduced_by:
        more = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
        yield "Bug reproduced: this passes now and fails on the old code.", "green"
        yield one_line(f"  {tests[0]}{more}"), ""
    elif not state.doubt:
        yield "Bug not reproduced: no test that passes now fails on the old code.", "yellow"


def check_line(check: CheckResult) -> Line:
    tests = f", {count(check.tests_passed, 'test')} passed" if check.tests_passed else ""
    whose = "the model's choice" if check.chosen_by == "model" else "the project's check"
    return one_line(f"  {check.outcome}: {check.command} ({whose}{tests})"), "red" if check.outcome == "failed" else ""
