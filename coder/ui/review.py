"""The review: evidence, the whole diff, and the human's decision."""

from collections.abc import Callable, Iterable

from coder.approval import approve, discard
from coder.task import Task
from coder.ui.console import output
from coder.ui.diff import render_patch
from coder.ui.evidence import evidence
from coder.ui.prompts import choose, read_line
from coder.ui.summary import describe, next_steps
from coder.ui.text import Line


def print_lines(lines: Iterable[Line]) -> None:
    for text, style in lines:
        output.print(text, style=style)


def show_standing(task: Task) -> None:
    print_lines([("", ""), *describe(task)])
    if task.state.status == "waiting" and (patch := task.held_patch()):
        output.print(render_patch(patch))
    print_lines(next_steps(task))


def show_change(task: Task) -> None:
    print_lines(describe(task, every_file=True))
    if task.state.has_changes and task.state.status != "discarded":
        output.print(render_patch(task.store.readable_patch(task.state.base.tree, task.state.tree)))


def review(task: Task, retest: Callable[[], None]) -> str | None:
    """Returns a comment if the user sends the agent back to work."""
    digest = task.digest
    assert digest
    output.rule()
    show_change(task)
    print_lines([next(evidence(task.state))])
    approving = "approve unverified" if task.state.doubt else "approve"
    options = {"a": f"{approving} and commit to a new branch", "c": "comment", "d": "discard", "q": "quit for now"}
    while True:
        match choose("Your decision?", options):
            case "a":
                delivery = approve(task, digest, unverified=True)
                output.print(f"Committed {delivery.commit[:12]} on {delivery.branch}.", style="bold green")
            case "c":
                if comment := read_line("What should the agent change?"):
                    return comment
                continue
            case "d":
                if choose("Delete this draft for good?", {"y": "yes", "n": "no"}) == "n":
                    continue
                discard(task)
                output.print("Discarded.")
        print_lines(next_steps(task))
        return None
