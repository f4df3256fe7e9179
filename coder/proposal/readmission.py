"""Takes a change that did not come out of a sandbox through the gate."""

from collections.abc import Mapping
from dataclasses import replace

from coder.proposal.gate import Admitted, Gate
from coder.proposal.objects import Entry
from coder.proposal.view import View
from sandbox.guest.layout import ABSENT, EXECUTABLE, LINK, REGULAR
from sandbox.records import FileRecord


def readmit(view: View, tree: str, edits: Mapping[str, Entry | None]) -> Admitted:
    refusals = {}
    for path, entry in edits.items():
        if reason := view.refusal(tree, path):
            refusals[path] = reason
        elif entry and entry.mode not in (REGULAR, EXECUTABLE, LINK):
            refusals[path] = "not a regular file or a link"
    records = (
        FileRecord(path, entry.mode, view.store.read(entry.sha)) if entry else FileRecord(path, ABSENT)
        for path, entry in edits.items()
        if path not in refusals
    )
    # The content is already as git stores it.
    admitted = Gate(replace(view, conversions=None), tree).admit((record, len(record.data)) for record in records)
    return Admitted(admitted.tree, refusals | admitted.refusals)
