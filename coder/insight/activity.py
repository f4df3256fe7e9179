"""The model requests and tool calls in a task's rows. Rows are not validated, so that many tasks sum up quickly."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from coder.journal.store import EventRow


class Action(NamedTuple):
    row: EventRow
    identity: Hashable  # the same in every copy of the event
    copied: bool  # from the task that this is a fork or an import of; the row then has the time of the copy

    @property
    def body(self) -> dict[str, Any]:
        return self.row.body

    @property
    def is_request(self) -> bool:
        return bool(self.body["kind"] == "model_call")

    @property
    def seconds(self) -> float:
        return float((self.body if self.is_request else self.body["outcome"])["seconds"])


def copied_rows(rows: Sequence[EventRow]) -> int:
    """How many of the first rows happened in another task."""
    return max((row.number for row in rows if ends_a_copy(row.body)), default=0)


def ends_a_copy(body: dict[str, Any]) -> bool:
    return bool(body["kind"] == "import" or (body["kind"] == "halt" and body.get("cause") == "fork"))


def actions(rows: Sequence[EventRow]) -> list[Action]:
    found = []
    copied = copied_rows(rows)
    request: Hashable = None
    for row in rows:
        body = row.body
        if body["kind"] == "model_call":
            # Some servers repeat their ids or send none, so the measured duration tells requests apart too.
            request = (body["reply"]["request_id"], body["reply"]["model"], body["seconds"])
            found.append(Action(row, request, row.number < copied))
        elif body["kind"] == "tool_call" and body["outcome"].get("not_run") != "skipped":
            found.append(Action(row, (request, row.number), row.number < copied))
    return found


def charged_failures(rows: Sequence[EventRow]) -> dict[Hashable, float]:
    """The cost of each request that gave no usable reply, by what is the same in every copy of the event."""
    failures = (row for row in rows if row.body["kind"] == "model_failure" and row.body["usd"])
    return {(row.number, row.body["seconds"]): row.body["usd"] for row in failures}
