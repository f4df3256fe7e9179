"""What the tests showed, as lines with a style each. The first line is the verdict."""

from collections.abc import Iterator, Sequence

from coder.journal.state import State
from coder.proposal.evidence import CheckResult, Evidence, HookReport
from coder.ui.text import Line, count, one_line


def evidence(state: State) -> Iterator[Line]:
    if state.doubt:
        yield one_line(f"NOT VERIFIED: {state.doubt}."), "bold yellow"
    elif state.evidence_is_imported:
        yield "Verified on another machine, by the imported file's account. It was not checked here.", "bold yellow"
    else:
        yield "Verified: exactly this change passed in a fresh offline sandbox.", "bold green"
    if not (found := state.evidence):
        return
    yield from strength(found)
    for check in found.checks:
        yield from check_lines(check)
    yield from ((one_line(f"  not finished: {command}"), "yellow") for command in found.pending)
    yield from ((one_line(f"  not run: {command} (none of its paths changed)"), "dim") for command in found.unaffected)
    yield from hook_lines(found.hooks)
    yield from ((one_line(f"Look at this: {finding}."), "yellow") for finding in (*found.lost_tests, *found.flags))


def strength(found: Evidence) -> Iterator[Line]:
    if found.reproduced_by:
        yield "Bug reproduced: this passes now and fails on the old code.", "green"
        yield one_line(f"  {some(found.reproduced_by, 1)}"), ""
    elif not found.doubt:
        yield "Bug not reproduced: no test that passes now was shown to fail on the old code.", "yellow"
    if found.doubt:
        return
    checks = [check for check in found.checks if check.is_a_check]
    if not any(check.tests_passed for check in checks):
        yield "Only tests of the model's choice passed: no check of the project's ran any.", "yellow"
    elif all(check.outcome == "passed" for check in checks):
        yield "The project's checks passed.", "green"
    else:
        yield "The project's checks have no new failure, but do not all pass.", "yellow"


def check_lines(check: CheckResult) -> Iterator[Line]:
    tests = f", {count(check.tests_passed, 'test')} passed" if check.tests_passed else ""
    whose = "the project's check" if check.is_a_check else "the model's choice"
    yield one_line(f"  {check.outcome}: {check.command} ({whose}{tests})"), style(check)
    if new := sorted(set(check.failures).difference(check.already_failing, check.flaky)):
        yield one_line(f"    newly failing: {some(new)}"), "red"
    if check.already_failing:
        yield one_line(f"    already failing: {some(check.already_failing)}"), ""
    if check.flaky:
        yield one_line(f"    flaky, with different results on the same code: {some(check.flaky)}"), "yellow"


def hook_lines(hooks: HookReport) -> Iterator[Line]:
    if passed := [hook.command.removeprefix("hook ") for hook in hooks.results if hook.outcome == "passed"]:
        yield one_line(f"  hooks passed: {some(passed, 8)}"), ""
    for hook in hooks.results:
        if hook.outcome != "passed":
            yield one_line(f"  {hook.outcome}: {hook.command}"), style(hook)
    if hooks.fixed:
        yield one_line(f"  hooks fixed: {some(hooks.fixed)}"), ""
    if hooks.left_out:
        yield one_line(f"  hooks would also change: {some(hooks.left_out)}"), "yellow"
    yield from ((one_line(f"  could not run the hook {hook}"), "yellow") for hook in hooks.not_run)


def style(check: CheckResult) -> str:
    return {"passed": "", "failed": "red"}.get(check.outcome, "yellow")


def some(names: Sequence[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + f" and {len(names) - shown} more" * (len(names) > shown)
