"""A patch as rows of old and new lines, with the changed words marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import count, groupby, zip_longest
from typing import NamedTuple

from policies.gate import runs_on_host

WORDS = re.compile(r"\w+|\s+|.")
HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
MAX_WORDS = 400  # matching takes quadratic time or worse
MIN_LIKENESS = 0.4  # below it, marks would cover nearly all of both lines
LARGE_LINES, LARGE_WIDTH = 600, 2000
NO_NEWLINE = "\\ No newline at end of file"

Piece = tuple[str, bool]  # text, and whether it changed


class Side(NamedTuple):
    number: int
    pieces: list[Piece]
    unended: bool


class Row(NamedTuple):
    old: Side | None
    new: Side | None
    changed: bool


class FileDiff(NamedTuple):
    name: str
    notes: list[str]
    hunks: list[tuple[str, list[Row]]]
    removed: int
    added: int
    large: bool


def side_by_side(patch: str) -> list[FileDiff]:
    return [file_diff(section) for section in re.split(r"(?m)^diff --git ", patch)[1:]]


def file_diff(section: str) -> FileDiff:
    head, *parts = re.split(r"\n(?=@@ )", section.removesuffix("\n"))
    names, *header = head.split("\n")
    renamed = [line.removeprefix("rename to ") for line in header if line.startswith("rename to ")]
    name = renamed[0] if renamed else names[len(names) // 2 + 1 :].replace("b/", "", 1)
    notes = [line for line in header if line and not line.startswith(("index ", "--- ", "+++ ", "rename to "))]
    if kind := runs_on_host(name.strip('"')):
        notes.append(f"{kind}: runs on your machine or in CI")
    hunks = [part.split("\n") for part in parts]
    lines = [line for hunk in hunks for line in hunk[1:] if line != NO_NEWLINE]
    if lines and all(line.endswith("\r") for line in lines):
        notes.append("CRLF line endings")
        hunks = [[line.removesuffix("\r") for line in hunk] for hunk in hunks]
    removed, added = (sum(line.startswith(sign) for line in lines) for sign in "-+")
    large = len(lines) > LARGE_LINES or any(len(line) > LARGE_WIDTH for line in lines)
    return FileDiff(name, notes, [(hunk[0], list(rows(hunk))) for hunk in hunks], removed, added, large)


def rows(hunk: list[str]) -> Iterator[Row]:
    starts = HUNK.match(hunk[0])
    assert starts
    old_numbers, new_numbers = count(int(starts[1])), count(int(starts[2]))
    lines = [(line, after == NO_NEWLINE) for line, after in zip_longest(hunk[1:], hunk[2:]) if line != NO_NEWLINE]
    for changed, group in groupby(lines, lambda line: line[0].startswith(("-", "+"))):
        block = list(group)
        old, new = (
            [Side(next(numbers), [(line[1:], False)], unended) for line, unended in block if line[:1] != other]
            for numbers, other in ((old_numbers, "+"), (new_numbers, "-"))
        )
        for before, after in zip_longest(old, new):
            yield marked(before, after) if changed and before and after else Row(before, after, changed)


def marked(old: Side, new: Side) -> Row:
    before, after = (WORDS.findall(side.pieces[0][0]) for side in (old, new))
    if max(len(before), len(after)) > MAX_WORDS:
        return Row(old, new, True)
    matcher = SequenceMatcher(None, before, after)
    if matcher.ratio() >= MIN_LIKENESS:
        edits = matcher.get_opcodes()
        old = old._replace(pieces=[("".join(before[i:j]), tag != "equal") for tag, i, j, _, _ in edits if i < j])
        new = new._replace(pieces=[("".join(after[i:j]), tag != "equal") for tag, _, _, i, j in edits if i < j])
    return Row(old, new, True)
