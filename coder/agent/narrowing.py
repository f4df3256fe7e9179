"""Brings a draft within path rules that became stricter while its task was stopped."""

from coder.journal.events import Checkpoint, Event, Reverted, Told
from coder.task import Task
from policies.paths import PathRules


def narrowed(task: Task, rules: PathRules) -> list[Event]:
    """Stashes go too, because they may hold what is now hidden. A call that waited for an answer runs again."""
    state = task.state
    changes = task.store.changes(state.base.tree, state.tree)
    forbidden = {change.path: change.old for change in changes if rules.refusal(change.path)}
    reason = "The project's path rules became stricter, and any stashes were dropped."
    if forbidden:
        reason += f" Changes to these files were undone: {', '.join(forbidden)}"
    checkpoint = Checkpoint(tree=task.store.edit(state.tree, forbidden))
    return [Reverted(checkpoint=checkpoint, reason=reason), Told(by="coder", text=reason)]
