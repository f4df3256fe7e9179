"""Reading and changing files in the draft."""

import posixpath
import re
from typing import ClassVar

from pydantic import BaseModel, Field

from coder.masking import MASK
from coder.proposal.draft import Draft
from coder.tools.base import SandboxTool, Text, ToolError
from coder.tools.matching import apply_edits
from policies.gate import path_fault
from sandbox.errors import FileProblem
from sandbox.guest.layout import WORKSPACE
from sandbox.session import MAX_FILE

READ_LINES = 400
READ_CHARACTERS = 24_000
LINE_CHARACTERS = 2000


class FileTool(SandboxTool):
    path: Text = Field(min_length=1, max_length=4096)

    @property
    def label(self) -> str:
        return self.path

    @property
    def place(self) -> str:
        """Relative to the project where it is inside it, else absolute."""
        return posixpath.normpath(posixpath.join(WORKSPACE, self.path)).removeprefix(f"{WORKSPACE}/")

    def load(self, draft: Draft) -> bytes:
        try:
            return draft.sandbox.read(self.path)
        except FileProblem as problem:
            raise ToolError(f"{self.path}: {problem}. Use `search` or `run` to look around.") from problem


class Read(FileTool):
    """Read a text file, or part of it."""

    name = "read"
    offset: int | None = Field(None, ge=0, description="First line, from 1")
    limit: int | None = Field(None, ge=1, description="Number of lines")

    def execute(self, draft: Draft, seconds: float) -> tuple[str, bool]:
        data = self.load(draft)
        if b"\0" in data[:8000]:
            raise ToolError(f"{self.path} is binary ({len(data)} bytes). Inspect it with `run`.")
        lines = re.split(r"\r?\n", data.decode("utf-8-sig", errors="replace"))
        if not lines[-1]:
            lines.pop()
        first = self.offset or 1
        if first > len(lines):
            return f"[{self.path} has {len(lines)} lines]", True
        shown, size = [], 0
        for line in lines[first - 1 : first - 1 + (self.limit or READ_LINES)]:
            cut = len(line) - LINE_CHARACTERS
            shown.append(line if cut <= 0 else f"{line[:LINE_CHARACTERS]}[{cut} more characters; see them with `run`]")
            if (size := size + len(shown[-1])) > READ_CHARACTERS:
                break
        if len(shown) < len(lines):
            shown.insert(0, f"[lines {first}-{first + len(shown) - 1} of {len(lines)}]")
        return "\n".join(shown), True


class WritingTool(FileTool):
    changes_files: ClassVar[bool] = True

    def refusal(self, draft: Draft) -> str | None:
        """Only an earlier and clearer answer than the gate's, which sees every change."""
        if self.place.startswith("/tmp/"):
            return None
        if self.place.startswith("/"):
            return "outside the project; scratch files go in /tmp"
        return path_fault(self.place) or draft.view.rules.refusal(self.place)

    def save(self, draft: Draft, data: bytes) -> str:
        if len(data) > MAX_FILE:
            raise ToolError(f"{self.path} would be over {MAX_FILE >> 20} MiB, so nothing was written.")
        mask = MASK.encode()
        if mask in data and mask not in (draft.view.store.content(draft.checkpoint.tree, self.place) or b""):
            raise ToolError(f"Nothing was written: {MASK} stands for a secret. Use `edit` on the text around it.")
        try:
            draft.sandbox.write(self.path, data)
        except FileProblem as problem:
            raise ToolError(f"{self.path} was not written: {problem}.") from problem
        ignored = not self.place.startswith("/") and draft.ignores.file(self.place)
        return f"{self.path}." + " Git ignores it, so it will not be part of the change." * ignored


class Replacement(BaseModel):
    old: Text = Field(min_length=1)
    new: Text


class Edit(WritingTool):
    """Replace text in a file. Each `old` must match exactly once. Edits apply in order, all or none."""

    name = "edit"
    edits: list[Replacement] = Field(min_length=1)

    def execute(self, draft: Draft, seconds: float) -> tuple[str, bool]:
        edited = apply_edits(self.load(draft), [(edit.old, edit.new) for edit in self.edits])
        return f"Edited {self.save(draft, edited)}", True


class Write(WritingTool):
    """Create a file, or replace all of it."""

    name = "write"
    content: Text

    def execute(self, draft: Draft, seconds: float) -> tuple[str, bool]:
        return f"Wrote {self.save(draft, self.content.encode(errors='surrogateescape'))}", True
