"""One path for every tool call: validate, apply the policy, run, pass the gate, confirm. Each gets one result."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from coder.agent import prompts
from coder.agent.budget import Budget
from coder.agent.consult import Consultation, refusal
from coder.agent.finishing import finish
from coder.agent.hosts import Hosts, offer_grants
from coder.agent.installs import offer_install
from coder.agent.results import add_notes, arguments_hash, result
from coder.journal.events import Asked, Event, Judged, Outcome
from coder.models.messages import ToolCall
from coder.project.workbench import Workbench
from coder.proposal.draft import Draft
from coder.task import Task
from coder.tools.base import SandboxTool, ToolError
from coder.tools.files import WritingTool
from coder.tools.history import History
from coder.tools.registry import Ask, Finish, parse_call
from coder.tools.shell import Run
from sandbox.errors import FileProblem, SandboxLost

LISTED_REFUSALS = 10


@dataclass(frozen=True)
class Calls:
    task: Task
    workbench: Workbench
    draft: Draft
    consultation: Consultation
    hosts: Hosts
    activity: Callable[[str], None]

    def perform(self, call: ToolCall) -> list[Event]:
        """Raises Parked. Called again after the answer, it goes on from where it was."""
        label = ""
        try:
            tool = parse_call(call)
            label = tool.label
            self.activity(f"{tool.name} {label}")
            if isinstance(tool, Finish):
                return finish(call, tool, self.consultation, self.workbench, self.draft, self.activity)
            if recorded := self.task.state.writes.get((call.id, arguments_hash(call))):
                outcome = Outcome(text=recorded.outcome.text)
            elif isinstance(tool, Ask):
                answer = self.consultation.ask(Asked(topic="ask", subject=tool.question))
                outcome = Outcome(text=f"The user answers: {answer.text or answer.choice}")
            elif isinstance(tool, History):
                outcome = Outcome(text=tool.look_up(self.draft.view, self.task.state.base.commit))
            else:
                assert isinstance(tool, SandboxTool)
                executed = self.task.state.held or self._execute(tool)
                outcome = self._confirm(executed, f"{tool.name} {label}")
                outcome = add_notes(outcome, offer_grants(self.consultation, executed, label))
        except (ToolError, FileProblem) as error:
            outcome = Outcome(text=str(error), ok=False)
        return [result(call, label, outcome)]

    def _execute(self, tool: SandboxTool) -> Outcome:
        state = self.task.state
        if isinstance(tool, Run):
            if state.begun:
                raise ToolError(prompts.INTERRUPTED)
            offer_install(self.consultation, self.workbench, self.draft)
            self.consultation.authorize(tool.command)
        if isinstance(tool, WritingTool) and (reason := tool.refusal(self.draft)):
            self.task.record(Judged(about="path", subject=tool.path, verdict="deny", reason=reason))
            raise ToolError(f"Refused, and nothing changed: {tool.path} is {reason}.")
        began = time.monotonic()
        notes = []
        effect: Literal["kept"] | None = "kept" if tool.changes_files else None
        try:
            text, ok = tool.execute(self.draft, max(1.0, Budget(state).seconds_left))
            if tool.changes_files:
                collected = self.draft.collect()
                for path, why in list(collected.refusals.items())[:LISTED_REFUSALS]:
                    self.task.record(Judged(about="path", subject=path, verdict="deny", reason=why))
                    notes.append(f"Refused and undone: {path}: {why}")
                if (unlisted := len(collected.refusals) - LISTED_REFUSALS) > 0:
                    notes.append(f"Refused and undone: {unlisted} more.")
                ok &= not collected.refusals
                notes += [prompts.RESET] * collected.restarted
        except SandboxLost as loss:
            self.draft.restart()
            self.draft.wait()
            text, ok, notes, effect = f"{loss} What this call changed was undone.", False, [prompts.RESET], None
        changed = self.draft.checkpoint if self.draft.checkpoint != state.checkpoint else None
        refusals, grantable = self.hosts.after_call()
        outcome = Outcome(
            text=text,
            ok=ok,
            effect=effect,
            checkpoint=changed,
            refused_hosts=grantable,
            seconds=time.monotonic() - began,
        )
        return add_notes(outcome, [*refusals, *notes])

    def _confirm(self, outcome: Outcome, subject: str) -> Outcome:
        """The draft is private, so a write is made first and shown as the diff that it really was."""
        state = self.task.state
        if outcome.checkpoint and outcome.checkpoint.tree != state.tree:
            answer = self.consultation.ask(Asked(topic="write", subject=subject, held=outcome))
            if answer.choice == "no":
                text = refusal(f"{outcome.text}\nThis call's changes to files were undone.", answer)
                outcome = outcome.model_copy(update={"text": text, "ok": False, "effect": "undone", "checkpoint": None})
        if not self.draft.move_to(outcome.checkpoint or state.checkpoint):
            outcome = add_notes(outcome, [prompts.RESET])
        return outcome
