"""Tool calls that seem to have brought a task nothing."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from coder.journal.store import EventRow
from sandbox.guest.layout import WORKSPACE

Kind = Literal["repeated_searches", "unused_reads", "failed_calls"]
PATH_LIKE = re.compile(r"[\w./@+-]*\w")


class Waste(NamedTuple):
    kind: Kind
    subject: str


def find_waste(rows: Sequence[EventRow]) -> dict[int, Waste]:
    """By event number."""
    found = {}
    searched: set[str] = set()
    first_reads: dict[str, int] = {}
    for number, _, _, body in rows:
        if body["kind"] in ("revision", "rebase"):
            searched.clear()
        if body["kind"] != "tool_call":
            continue
        tool, label = body["tool"], body["label"]
        if body["outcome"]["checkpoint"]:
            searched.clear()
        if not body["outcome"]["ok"]:
            found[number] = Waste("failed_calls", tool)
        elif tool == "search":
            if label in searched:
                found[number] = Waste("repeated_searches", label)
            searched.add(label)
        elif tool == "read":
            first_reads.setdefault(place(label), number)
    texts = list(uses(rows))
    named = {place(name) for name in {*texts, *PATH_LIKE.findall("\n".join(texts))}}
    for path, number in first_reads.items():
        if path not in named and posixpath.basename(path) not in named:
            found[number] = Waste("unused_reads", path)
    return found


def place(path: str) -> str:
    return posixpath.normpath(path).removeprefix(f"{WORKSPACE}/")


def uses(rows: Sequence[EventRow]) -> Iterator[str]:
    """The paths that the model wrote to, its commands and its own words."""
    for *_, body in rows:
        if body["kind"] == "model_call":
            yield body["reply"]["message"]["text"]
        elif body["kind"] == "tool_call" and body["tool"] not in ("read", "search"):
            yield body["label"]
        elif body["kind"] == "proposal":
            yield f"{body['summary']} {body['test_command'] or ''}"
