"""Tells a failure that the change caused from one that the base had, and from a flake."""

from typing import NamedTuple

from coder.proposal.evidence import Result
from coder.proposal.lab import Lab
from coder.proposal.trial import Trial, narrowed

LISTED = 20


class Triage(NamedTuple):
    outcome: Result
    trial: Trial  # the run that the outcome is about
    old: frozenset[str] = frozenset()
    flaky: frozenset[str] = frozenset()
    note: str = ""

    @property
    def report(self) -> str:
        """For the model, and for the reviewer."""
        tally = self.trial.tally
        new = sorted(tally.problems - self.old - self.flaky)
        lines = [f"FAILED {name}\n{tally.reasons.get(name, '')}" for name in new[:LISTED]]
        if rest := new[LISTED:]:
            lines.append(f"And {len(rest)} more: {', '.join(rest[: 5 * LISTED])}")
        if not new or not self.trial.finished or tally.load_errors - self.old:
            lines.append(self.trial.output)
        if self.old:
            lines.append(f"Already failing before the change ({len(self.old)}): {', '.join(sorted(self.old)[:LISTED])}")
        return "\n".join([*lines, self.note]).strip()


def triage(lab: Lab, tree: str, command: str) -> Triage:
    now = lab.start(tree, command).result()
    if altered := now.altered - _always_altered(lab, command, now):
        note = f"The command changed {', '.join(sorted(altered)[:10])}, so it did not test the proposed files."
        return Triage("failed", now, note=note)
    if now.passed:
        return Triage("passed", now)
    base = lab.start(lab.base, command).result()
    if not now.finished:
        return Triage("failed" if base.finished else "timed out", now, now.tally.problems & base.tally.problems)
    found = (_by_test if now.tally.problems else _as_a_whole)(lab, tree, command, now, base)
    if found.outcome == "failed before" and found.trial.later_complaints - base.later_complaints:
        return found._replace(outcome="failed", note="Its output after the tests has new lines.")
    if found.outcome == "failed before" and not lab.is_a_check(command) and now.tally.passed <= base.tally.passed:
        # The model's own proof shows no progress, so what still fails may well be the bug.
        note = "It failed before the change too. If that is not this issue, name a narrower test_command."
        return found._replace(outcome="failed", note=note)
    return found


def _always_altered(lab: Lab, command: str, now: Trial) -> frozenset[str]:
    """Some projects' own checks always rewrite a file."""
    return lab.start(lab.base, command).result().altered if now.altered and lab.is_a_check(command) else frozenset()


def _as_a_whole(lab: Lab, tree: str, command: str, now: Trial, base: Trial) -> Triage:
    """A linter, say: nothing is new if each complaint was there before."""
    if not base.passed and now.tally.failed <= base.tally.failed and now.complaints <= base.complaints:
        return Triage("failed before", now)
    again = lab.start(tree, command, attempt=1).result()
    if again.passed and again.altered <= now.altered:
        return Triage("passed", again, flaky=frozenset([command]))
    return Triage("failed", now, note="" if base.passed else "It failed before the change too, with other output.")


def _by_test(lab: Lab, tree: str, command: str, now: Trial, base: Trial) -> Triage:
    failing, before = now.tally.problems, base.tally.problems
    alone = narrowed(command, now.tally.failures or failing)
    on_base = lab.start(lab.base, command, alone, 1)
    # A flake on the base must not excuse a test that the change really broke.
    if failing <= before and failing <= on_base.result().tally.problems:
        return Triage("failed before" if now.tally.failed <= base.tally.failed else "failed", now, failing)
    reruns = [lab.start(tree, command, alone, attempt) for attempt in ((1,) if alone == command else (1, 2))]
    steady = failing.intersection(*(rerun.result().tally.problems for rerun in reruns))
    alone_before = on_base.result().tally.problems
    if broken := steady - alone_before:
        old = (failing & before) - broken
        return Triage("failed", now, old, failing - steady - old)
    old = failing & before
    if failing == old:
        return Triage("failed before", now, old)
    # A test that passes alone may have been broken by what the change makes other tests leave behind.
    again = lab.start(tree, command, attempt=1).result()
    flaky = ((failing ^ again.tally.problems) | (failing - steady) & alone_before) - before
    if (failing - old - flaky) or not (again.passed or again.tally.problems) or again.altered - now.altered:
        return Triage("failed", now, old, flaky, "Run alone it does not show this, so the tests before it matter.")
    if again.passed:
        return Triage("passed", again, flaky=failing)
    return Triage("flaky" if again.tally.problems & flaky else "failed before", again, old, flaky)
