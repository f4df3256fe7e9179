"""What `finish` does: gather evidence, then send a failure back or propose the tree."""

import time
from collections.abc import Callable

from coder.agent.budget import Budget
from coder.agent.consult import Consultation
from coder.agent.installs import offer_install
from coder.agent.results import result
from coder.journal.events import Event, Outcome, Proposed, Verified
from coder.models.messages import ToolCall
from coder.project.workbench import Workbench
from coder.proposal.draft import Draft
from coder.proposal.evidence import Evidence
from coder.proposal.verify import Verifier
from coder.task import Task
from coder.tools.base import ToolError
from coder.tools.registry import Finish

MAX_REPAIRS = 2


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
        raise ToolError("Not finished: the user has sent a message. Deal with it, then finish again.")
    test_command = (tool.test_command or "").strip() or None
    events: list[Event] = []
    seconds = 0.0
    if state.has_changes:
        offer_install(consultation, workbench, draft)
        if test_command:
            consultation.authorize(test_command)
        began = time.monotonic()
        verifier = Verifier(workbench, state.base.tree, activity, Budget(state).seconds_left)
        evidence = verifier.verify(state.tree, test_command, state.policy.checks.commands or ())
        seconds = time.monotonic() - began
        events.append(Verified(evidence=evidence))
        if evidence.failed and state.failed_verifications < MAX_REPAIRS:
            return [*events, result(call, "", Outcome(text=repair_request(evidence), ok=False, seconds=seconds))]
    unreached = Outcome(text="Not run: it came after `finish`.", ok=False)
    return [
        *events,
        result(call, "", Outcome(text="Sent to the user for review.", seconds=seconds)),
        *(result(later, "", unreached) for later in list(state.pending)[1:]),
        Proposed(summary=tool.summary, test_command=test_command),
    ]


def retest(task: Task, workbench: Workbench, activity: Callable[[str], None]) -> None:
    """Gather evidence for the present tree, after the user has changed it or its base. No model is involved."""
    state = task.state
    verifier = Verifier(workbench, state.base.tree, activity, float("inf"))
    test_command = state.proposal.test_command if state.proposal else None
    task.record(Verified(evidence=verifier.verify(state.tree, test_command, state.policy.checks.commands or ())))
