"""What `finish` does: gather evidence, then send a failure back or propose the tree."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from coder.agent import prompts
from coder.agent.budget import Budget
from coder.agent.checking import go_on_checking, open_lab
from coder.agent.consult import Consultation
from coder.agent.installs import offer_install
from coder.agent.results import result
from coder.journal.events import Event, Outcome, Proposed, Revised, Verified
from coder.models.messages import ToolCall
from coder.project.workbench import Workbench
from coder.proposal.draft import Draft
from coder.proposal.evidence import Evidence, HookReport
from coder.proposal.hooks import run_hooks
from coder.proposal.lab import Lab
from coder.proposal.verify import Verification
from coder.task import Task
from coder.tools.base import ToolError
from coder.tools.control import Finish

MAX_REPAIRS = 2
PATIENCE_SECONDS = 5
# Longer for the model's own tests, since a failure that comes after the review has opened gets no repair.
OWN_TESTS_SECONDS = 30


def repair_request(evidence: Evidence) -> str:
    failures = [f"$ {check.command}\n{check.output}" for check in evidence.failed]
    return "\n".join(["Not finished: this fails in a fresh sandbox.", *failures, "Fix it, then call `finish` again."])


def finish(
    call: ToolCall,
    tool: Finish,
    consultation: Consultation,
    workbench: Workbench,
    draft: Draft,
    activity: Callable[[str], None],
) -> list[Event]:
    state = consultation.task.state
    if state.write_failed:
        raise ToolError("Not finished: an edit in this reply failed or was undone. Deal with it, then finish again.")
    if state.user_has_spoken:
        raise ToolError("Not finished: the user has said something since. Deal with it, then finish again.")
    test_command = (tool.test_command or "").strip() or None
    events: list[Event] = []
    seconds = 0.0
    if state.has_changes:
        offer_install(consultation, workbench, draft)
        if test_command:
            consultation.authorize(test_command)
        began = time.monotonic()
        may_repair = state.failed_verifications < MAX_REPAIRS
        evidence = gather(consultation, workbench, draft, test_command, may_repair, activity)
        seconds = time.monotonic() - began
        if evidence:
            events.append(Verified(evidence=evidence))
        if evidence and evidence.failed and may_repair:
            return [*events, result(call, "", Outcome(text=repair_request(evidence), ok=False, seconds=seconds))]
    unreached = Outcome(text="Not run: it came after `finish`.", ok=False, not_run="skipped")
    return [
        *events,
        result(call, "", Outcome(text="Sent to the user for review.", seconds=seconds)),
        *(result(later, "", unreached) for later in list(state.pending)[1:]),
        Proposed(summary=tool.summary, test_command=test_command),
    ]


def gather(
    consultation: Consultation,
    workbench: Workbench,
    draft: Draft,
    test_command: str | None,
    may_repair: bool,
    activity: Callable[[str], None],
) -> Evidence | None:
    """None if the hooks left no change to test, or if the checks go on and record their own evidence."""
    task, state = consultation.task, consultation.task.state
    with ExitStack() as running:
        lab = running.enter_context(closing(open_lab(workbench, Budget(state).seconds_left, activity)))
        hooks = apply_hooks(task, lab, draft)
        if not state.has_changes:
            return None
        verification = running.enter_context(closing(Verification(lab, state.tree, test_command, lambda: hooks)))

        def has_waited_enough(seconds: float) -> bool:
            if seconds < PATIENCE_SECONDS or verification.is_looking_into_a_failure:
                return False
            so_far = verification.evidence()
            if so_far.failed and may_repair:
                return True
            awaits_own_tests = test_command in so_far.pending and not lab.is_a_check(test_command or "")
            return consultation.review_follows and not (awaits_own_tests and seconds < OWN_TESTS_SECONDS)

        verification.wait(has_waited_enough)
        evidence = verification.evidence()
        if not evidence.pending or (evidence.failed and may_repair):
            return evidence
        go_on_checking(task, verification, evidence)
        running.pop_all()
    return None


def apply_hooks(task: Task, lab: Lab, draft: Draft) -> HookReport:
    state = task.state
    tree, report = run_hooks(lab, task.checkout, state.tree, fix=True)
    if tree != state.tree:
        checkpoint = state.checkpoint.model_copy(update={"tree": tree})
        reason = f"The project's pre-commit hooks changed {', '.join(report.fixed[:20])}."
        reset = "" if draft.move_to(checkpoint) else f" {prompts.RESET}"
        task.record(Revised(by="hooks", checkpoint=checkpoint, reason=reason + reset))
    return report


def retest(task: Task, workbench: Workbench, activity: Callable[[str], None]) -> None:
    """Gather evidence for the present tree, after the user has changed it or its base. No model is involved.

    The tree is the user's choice, so the hooks judge it and do not change it.
    """
    tree, proposal = task.state.tree, task.state.proposal
    with ExitStack() as running:
        lab = running.enter_context(closing(open_lab(workbench, float("inf"), activity)))
        verification = Verification(
            lab,
            tree,
            proposal.test_command if proposal else None,
            lambda: run_hooks(lab, task.checkout, tree, fix=False).report,
        )
        running.callback(verification.close)
        verification.wait(lambda seconds: seconds >= PATIENCE_SECONDS)
        if (evidence := verification.evidence()).pending:
            go_on_checking(task, verification, evidence)
            running.pop_all()
        else:
            task.record(Verified(evidence=evidence))
