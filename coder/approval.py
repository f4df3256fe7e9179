"""What a human's approval, or refusal, of a task does."""

import shutil
import textwrap

from coder.errors import CoderError
from coder.home import state_folder
from coder.journal.events import Approved, Committed, Discarded
from coder.proposal.delivery import make_branch, make_commit
from coder.task import Task
from coder.ui.text import visible


def commit_message(task: Task) -> str:
    issue, proposal = task.state.started.issue, task.state.proposal
    named = issue.source not in ("-m", "standard input")
    subject = f"Fix {issue.key}: {issue.title}" if named else issue.title
    body = proposal.summary.strip() if proposal else "Unfinished: the agent stopped before it was done."
    lines = [textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False) for line in body.splitlines()]
    return visible("\n".join([textwrap.shorten(subject, 100, placeholder="...") or issue.key, "", *lines, ""]))


def approve(task: Task, digest: str, *, unverified: bool) -> Committed:
    """Commit exactly the tree that the digest names. A repeat gives the same commit."""
    state = task.state
    if state.status == "discarded" or not state.has_changes:
        raise CoderError(f"Task {task.id} has no change to approve. `coder list` shows the others.")
    if digest.strip().lower() != task.digest:
        raise CoderError(
            f"That is not the digest of task {task.id}'s present change, so nothing was committed.\n"
            f"Run `coder review {task.id}` to see the change and its digest."
        )
    if state.delivery and task.checkout.resolve(f"refs/heads/{state.delivery.branch}"):
        return state.delivery
    if state.doubt and not unverified and not state.delivery:
        raise CoderError(f"Nothing was committed: {state.doubt}. To commit it anyway, add --unverified.")
    if (
        not state.approval
        or state.approval.digest != task.digest
        or not task.checkout.resolve(f"{state.approval.commit}^{{commit}}")
    ):
        base, parent = state.base, state.base.commit
        if base.tree != base.commit_tree:
            message = f"Uncommitted work from before {state.started.issue.key}\n"
            parent = make_commit(task.checkout, task.store, parent, base.commit_tree, base.tree, message)
        commit = make_commit(task.checkout, task.store, parent, base.tree, state.tree, commit_message(task))
        task.record(Approved(digest=digest.strip().lower(), verified=not state.doubt, commit=commit))
    assert state.approval and state.approval.commit
    branch = make_branch(task.checkout, state.started.issue.key, state.approval.commit)
    task.record(delivery := Committed(commit=state.approval.commit, branch=branch))
    return delivery


def discard(task: Task) -> None:
    """Delete the draft. The journal keeps what happened."""
    if task.state.delivery:
        branch = task.state.delivery.branch
        raise CoderError(f"Task {task.id} is already committed. To drop it, run `git branch -D {branch}`.")
    if task.state.status != "discarded":
        task.record(Discarded())
    shutil.rmtree(state_folder("tasks") / task.id, ignore_errors=True)
