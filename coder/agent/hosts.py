"""The agent's network: what it has been granted, what it tried, and asking for more."""

from typing import Literal

from coder.agent.consult import Consultation, refusal
from coder.journal.events import Asked, Judged, Outcome
from coder.project.network import Egress
from coder.settings import Settings
from coder.task import Task

JOURNALLED_ATTEMPTS = 1000
REPORTED_HOSTS = 5


class Hosts:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task = task
        self._attempts = 0
        self._refused: dict[str, Judged] = {}
        self.egress = Egress(task.state.policy, settings, lambda: task.state.granted_hosts, self._report)

    def _report(self, subject: str, verdict: Literal["allow", "ask", "deny"], reason: str) -> None:
        event = Judged(about="host", subject=subject, verdict=verdict, reason=reason)
        self._attempts += 1
        if self._attempts <= JOURNALLED_ATTEMPTS or (verdict == "allow" and subject not in self._task.state.reached):
            self._task.record(event)
        if verdict != "allow" and len(self._refused) < REPORTED_HOSTS:
            self._refused[subject] = event

    def after_call(self) -> tuple[list[str], tuple[str, ...]]:
        """Notes for the model on this call's refusals, and the hosts that the user could grant."""
        refused, self._refused = list(self._refused.values()), {}
        if (more := self._attempts - JOURNALLED_ATTEMPTS) > 0:
            reason = "too many in one call to list singly"
            self._task.record(Judged(about="host", subject=f"{more} more attempts", verdict="deny", reason=reason))
        self._attempts = 0
        notes = [f"The connection to {event.subject} was refused: {event.reason}." for event in refused]
        return notes, tuple(event.subject for event in refused if event.verdict == "ask")


def offer_grants(consultation: Consultation, outcome: Outcome, label: str) -> list[str]:
    """The command is not run again unasked: the model knows whether that is safe."""
    notes = []
    for host in outcome.refused_hosts:
        reason = f"Refused during: {label}"
        answer = consultation.ask(Asked(topic="host", subject=host, reason=reason, grants=(host,), held=outcome))
        granted = f"The user has now granted {host}. Try again."
        notes.append(refusal(f"{host} stays closed.", answer) if answer.choice == "no" else granted)
    return notes
