"""The agent's loop. It keeps nothing itself: what to do next follows from the journal."""

import time
from contextlib import suppress
from functools import partial
from typing import Protocol

from coder.agent import prompts
from coder.agent.budget import Budget
from coder.agent.calls import Calls
from coder.agent.consult import Consultation, Parked
from coder.agent.hosts import Hosts
from coder.journal.events import Event, Halted, Replied, Told
from coder.journal.state import State
from coder.models.messages import Model, Request
from coder.project.workbench import Workbench
from coder.proposal.draft import Draft
from coder.task import Task

MODEL_SECONDS = 600


class Screen(Protocol):
    def activity(self, text: str) -> None: ...

    def typed_lines(self) -> list[str]: ...


def run_agent(task: Task, workbench: Workbench, model: Model, consultation: Consultation, screen: Screen) -> None:
    """Until the task is proposed, parked or stopped."""
    state = task.state
    budget = Budget(state)
    hosts = Hosts(task, workbench.site.settings)
    launch = partial(workbench.launch, egress=hosts.egress)
    with Draft(launch, workbench.view, workbench.ignores, state.checkpoint) as draft, suppress(Parked):
        if state.policy.services:
            draft.wait()  # one that does not come up must cost no token
        calls = Calls(task, workbench, draft, consultation, hosts, screen.activity)
        while True:
            if typed := screen.typed_lines():
                task.stop_checking()
                task.record(*(Told(by="user", text=line) for line in typed))
            elif state.status != "running":
                break
            elif attempts := workbench.site.setup_attempts:
                task.record(*attempts)
                attempts.clear()
            elif state.silent_replies > 1:
                task.record(Halted(status="stopped", reason="the model twice replied with no tool call"))
            elif spent := budget.spent():
                task.record(Halted(status="stopped", reason=spent))
            elif state.pending:
                task.record(*calls.perform(state.pending[0]))
            elif state.messages[-1].role == "assistant":
                task.record(Told(by="nudge", text=prompts.NUDGE))
            else:
                screen.activity(f"Waiting for {model.name}")
                task.record(ask_model(model, state, min(MODEL_SECONDS, budget.seconds_left)))


def ask_model(model: Model, state: State, seconds: float) -> Event:
    began = time.monotonic()
    try:
        reply = model.complete(Request(state.started.system, state.started.tools, state.messages, 16000), seconds)
    except TimeoutError:
        advice = "; the time budget is spent, so raise it with --max-minutes" if seconds < MODEL_SECONDS else ""
        return Halted(status="stopped", reason=f"the model did not finish its reply in {seconds:.0f} s{advice}")
    return Replied(requested_model=model.name, reply=reply, seconds=time.monotonic() - began)
