"""One self-contained HTML page about a task."""

import time
from pathlib import Path

from coder.home import state_folder
from coder.insight import timeline, wording
from coder.insight.page import render_page, write_page
from coder.insight.sides import FileDiff, side_by_side
from coder.insight.stats import sum_up
from coder.locks import is_locked
from coder.task import Task, masker_for
from coder.ui.evidence import evidence


def write_report(task: Task, path: Path | None) -> Path:
    return write_page(path or state_folder("reports") / f"{task.id}.html", render(task))


def changed_files(task: Task) -> list[FileDiff]:
    state = task.state
    if not state.has_changes or state.status == "discarded":
        return []
    patch = task.store.readable_patch(state.base.tree, state.tree).decode(errors="surrogateescape")
    # The page gets passed on, and unlike the journal, the trees are not masked.
    return side_by_side(masker_for(state).mask(patch))


def render(task: Task) -> str:
    state, rows = task.state, list(task.journal.events(task.id))
    return render_page(
        "report.html",
        task=task,
        state=state,
        issue=state.started.issue,
        status="stopped" if state.status == "running" and not is_locked(task.id) else state.status.replace("_", " "),
        began=time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(rows[0].at)),
        evidence=list(evidence(state)) if state.has_changes else [],
        files=changed_files(task),
        figures=sum_up([rows]),
        wording=wording,
        bars=list(timeline.bars(rows)),
        entries=list(timeline.entries(rows)),
    )
