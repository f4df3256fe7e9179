"""Moves a task's change onto a newer commit, inside the task's own store."""

from coder.errors import CoderError
from coder.journal.events import Rebased
from coder.proposal.merge import listing, merge_trees
from coder.proposal.objects import leaf
from coder.proposal.readmission import readmit
from coder.proposal.start import Base, uncommitted_paths
from coder.proposal.view import View
from coder.settings import load_settings
from coder.task import Task
from coder.ui.text import one_line


def _target(task: Task) -> tuple[str | None, str | None]:
    """The tip of the branch that the task started from, or else HEAD, with its branch."""
    branch = task.state.base.branch
    tip = branch and task.checkout.resolve(f"refs/heads/{branch}^{{commit}}")
    return (tip, branch) if tip else task.checkout.head()


def _pull_head(task: Task) -> tuple[str, None]:
    from coder.publishing.pulls import fetch_head

    return fetch_head(task.checkout, load_settings(), task.state.started.issue, latest=True), None


def moved_base(task: Task) -> str | None:
    if task.state.started.issue.pull:  # its base has nothing to do with HEAD
        return None
    commit, branch = _target(task)
    base = task.state.base
    if not commit or commit == base.commit:
        return None
    start = f"from {base.commit[:12]}" if base.commit else "before the first commit"
    name = one_line(branch) if branch and branch == base.branch else "HEAD"
    return f"{name} has moved to {commit[:12]} since this task started {start}."


def _base_at(task: Task, commit: str, branch: str | None) -> Base:
    """Uncommitted work that the task started from comes along, as far as it is still uncommitted and still fits."""
    old, store = task.state.base, task.store
    tree = commit_tree = store.tree_of(commit)
    if old.tree != old.commit_tree:
        uncommitted = set(uncommitted_paths(task.checkout))
        edits = merge_trees(store, old.commit_tree, old.tree, commit_tree).edits
        tree = store.edit(commit_tree, {path: entry for path, entry in edits.items() if path in uncommitted})
    return Base(commit=commit, commit_tree=commit_tree, tree=tree, branch=branch)


def rebase(task: Task) -> None:
    """Does nothing if the base has not moved."""
    state = task.state
    if state.status in ("committed", "discarded"):
        raise CoderError(f"Task {task.id} is {state.status}, so it has no draft to rebase. `coder list` shows others.")
    commit, branch = _pull_head(task) if state.started.issue.pull else _target(task)
    if not commit or commit == state.base.commit:
        return
    task.stop_checking()
    store, base = task.store, _base_at(task, commit, branch)
    merged = merge_trees(store, state.base.tree, state.tree, base.tree)
    edits = {path: entry for path, entry in merged.edits.items() if entry != leaf(store.lookup(base.tree, path))}
    admitted = readmit(View.of(task.checkout, store, base.tree, state.policy.paths), base.tree, edits)
    if conflicts := merged.conflicts | admitted.refusals:
        raise CoderError(
            f"Task {task.id} does not fit onto {commit[:12]}, and stays as it was:\n{listing(conflicts)}\n"
            "Approve it as it is and merge its branch with git, or start anew with `coder fix`."
        )
    store.keep(base.commit_tree, base.tree)
    task.record(Rebased(base=base, tree=admitted.tree))
