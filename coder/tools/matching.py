"""Applies text edits to bytes, changing nothing outside the matched spans."""

import re
from collections.abc import Sequence

from coder.tools.base import ToolError


def apply_edits(content: bytes, edits: Sequence[tuple[str, str]]) -> bytes:
    """In order, and all or none."""
    for number, (old, new) in enumerate(edits, 1):
        lines = old.replace("\r\n", "\n").encode(errors="surrogateescape").split(b"\n")
        pattern = re.compile(rb"(?<!\r)\r?\n".join(map(re.escape, lines)))
        if not (match := pattern.search(content)):
            raise ToolError(f"Edit {number}: `old` is not in the file, so no edit was made. Read it and copy exactly.")
        if second := pattern.search(content, match.start() + 1):
            where = " and ".join(str(content.count(b"\n", 0, found.start()) + 1) for found in (match, second))
            raise ToolError(f"Edit {number}: `old` is at lines {where}, so no edit was made. Add surrounding lines.")
        ending = re.compile(rb"\r?\n").search(content, match.start()) or re.search(rb"\r?\n", content)
        replacement = new.replace("\r\n", "\n").encode(errors="surrogateescape")
        replacement = replacement.replace(b"\n", ending[0] if ending else b"\n")
        content = content[: match.start()] + replacement + content[match.end() :]
    return content
