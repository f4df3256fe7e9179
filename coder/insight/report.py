"""One self-contained HTML page about a task."""

import base64
import hashlib
import time
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from coder.errors import UsageError
from coder.home import replace_file, state_folder
from coder.insight import timeline, wording
from coder.insight.sides import FileDiff, side_by_side
from coder.insight.stats import sum_up
from coder.locks import is_locked
from coder.task import Task, masker_for
from coder.ui.evidence import evidence
from coder.ui.text import count, one_line, visible

SIGNATURE = "<!doctype html>\n<!-- coder report -->\n"


def write_report(task: Task, path: Path | None) -> Path:
    path = (path.expanduser() if path else state_folder("reports") / f"{task.id}.html").absolute()
    if (path.exists() or path.is_symlink()) and not replaceable(path):
        raise UsageError(f"{path} exists and is not a coder report, so nothing was written. Name another file with -o.")
    replace_file(path, SIGNATURE + render(task))
    return path


def replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(len(SIGNATURE)) in ("", SIGNATURE)


def shown(value: object) -> object:
    """Escaping stops markup, but not the characters that reorder or hide text."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def changed_files(task: Task) -> list[FileDiff]:
    state = task.state
    if not state.has_changes or state.status == "discarded":
        return []
    patch = task.store.readable_patch(state.base.tree, state.tree).decode(errors="surrogateescape")
    # The page gets passed on, and unlike the journal, the trees are not masked.
    return side_by_side(masker_for(state).mask(patch))


def render(task: Task) -> str:
    state, resources = task.state, files(__package__)
    rows = list(task.journal.events(task.id))
    style = (resources / "report.css").read_text()
    environment = jinja2.Environment(
        autoescape=True, finalize=shown, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=count, one_line=one_line, dollars=wording.dollars, duration=wording.duration)
    return environment.from_string((resources / "report.html").read_text()).render(
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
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
