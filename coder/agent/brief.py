"""The first message: all that can be told about the issue without a model."""

from coder.issues.issue import Issue
from coder.proposal.objects import join
from coder.proposal.view import View
from policies.schema import Policy
from sandbox.guest.layout import FOLDER

LISTED_ENTRIES = 60


def brief(issue: Issue, view: View, tree: str, policy: Policy) -> str:
    names = [
        join(name, "") if entry.mode == FOLDER else name
        for name, entry in view.store.entries(tree).items()
        if view.shows(name)
    ]
    more = f" and {len(names) - LISTED_ENTRIES} more" if len(names) > LISTED_ENTRIES else ""
    text = issue.text.replace("</issue>", "<\\/issue>")
    parts = [f"<issue>\n{text}\n</issue>", f"Top level: {' '.join(names[:LISTED_ENTRIES])}{more}"]
    if policy.checks.commands:
        parts.append(f"The project's checks, which `finish` also runs: {'; '.join(policy.checks.commands)}")
    for heading, values in (
        ("Read-only", [pattern for pattern in policy.paths.read_only if pattern != "/.coder"]),
        ("Only these may change", ["nothing"] if policy.paths.writable == () else policy.paths.writable),
        ("Services on localhost", list(policy.services)),
        ("Reachable hosts", policy.network.allow),
    ):
        if values:
            parts.append(f"{heading}: {' '.join(values[:LISTED_ENTRIES])}")
    return "\n\n".join(parts)
