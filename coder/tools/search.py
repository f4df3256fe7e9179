"""Searching the draft with ripgrep."""

import shlex
from functools import partial

from pydantic import Field

from coder.code.languages import language_of
from coder.proposal.draft import Draft
from coder.tools.base import SandboxTool, Text, ToolError
from coder.tools.encoding import decode
from coder.tools.hits import Hit, report
from coder.tools.lines import shown
from coder.tools.reading import Source
from coder.tools.shell import keep
from sandbox.errors import FileProblem
from sandbox.guest.layout import RUNTIME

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
        hits, notes = [], []
        for line in done.output.removesuffix("\n").split("\n"):
            path, separator, match = line.partition("\0")
            number, _, text = match.partition(":")
            if separator and number.isdecimal():
                hits.append(Hit(path.removeprefix("./"), int(number), text.rstrip()))
            elif line and not done.stopped:
                notes.append(line)
        if done.code == 2 and not hits:
            raise ToolError("\n".join(notes[:10]))
        if done.stopped:
            notes.append(f"[The search stopped at its {done.stopped} limit. Narrow the pattern or the paths.]")
        found = report(list(dict.fromkeys(hits)), self.pattern, partial(load, draft), partial(keep, draft))
        return "\n".join(filter(None, [found, *notes[:10]])) or "No match.", True


def load(draft: Draft, path: str) -> Source | None:
    try:
        file = decode(draft.sandbox.read(path)) if language_of(path) else None
    except FileProblem:
        return None
    return file and Source(path, shown(file.text))
