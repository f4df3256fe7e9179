"""Searching the draft with ripgrep."""

import shlex
from collections import defaultdict

from pydantic import Field

from coder.proposal.draft import Draft
from coder.tools.base import SandboxTool, Text, ToolError
from sandbox.guest.layout import RUNTIME

SHOWN_MATCHES = 80
LISTED_FILES = 40
SEARCH_SECONDS = 60
MAX_BYTES = 900_000
OPTIONS = "--no-config --hidden --glob !.git --with-filename --line-number --null -M 200 --max-columns-preview"


class Search(SandboxTool):
    """Search file contents with a regular expression (ripgrep)."""

    name = "search"
    pattern: Text = Field(min_length=1)
    paths: list[Text] | None = Field(None, description="Files or folders; default: all")

    @property
    def label(self) -> str:
        return " in ".join([self.pattern, *([" ".join(self.paths)] if self.paths else [])])

    def execute(self, draft: Draft, seconds: float) -> tuple[str, bool]:
        words = [f"{RUNTIME}/bin/rg", *OPTIONS.split(), "-e", self.pattern, "--", *(self.paths or ["."])]
        done = draft.sandbox.run(shlex.join(words), min(seconds, SEARCH_SECONDS), max_output=MAX_BYTES)
        matches: dict[str, list[str]] = defaultdict(list)
        notes = []
        for line in done.output.removesuffix("\n").split("\n"):
            path, separator, match = line.partition("\0")
            if separator:
                matches[path.removeprefix("./")].append(match.rstrip())
            elif line and not done.stopped:
                notes.append(line)
        if done.code == 2 and not matches:
            raise ToolError("\n".join(notes[:10]))
        if done.stopped:
            notes.append(f"[The search stopped at its {done.stopped} limit. Narrow the pattern or the paths.]")
        return "\n".join([*grouped(matches), *notes[:10]]) or "No match.", True


def grouped(matches: dict[str, list[str]]) -> list[str]:
    lines, counts = [], []
    room = SHOWN_MATCHES
    for path, found in sorted(matches.items()):
        if room > 0:
            lines += [path, *found[:room]]
        if len(found) > room:
            counts.append(f"{path} ({len(found) - max(room, 0)})")
        room -= len(found)
    if counts:
        others = f", and {len(counts) - LISTED_FILES} more files" if len(counts) > LISTED_FILES else ""
        lines.append(f"[{-room} more matches in {', '.join(counts[:LISTED_FILES])}{others}]")
    return lines
