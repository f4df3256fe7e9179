"""Reading the task's report again, or another one that it mentions."""

from pathlib import Path

from coder.errors import UsageError
from coder.issues.issue import Issue
from coder.issues.local import find_report
from coder.proposal.view import View
from coder.tools.base import Text, Tool, ToolError


class ReadIssue(Tool):
    """Read another issue."""

    name = "read_issue"
    reference: Text = ""

    @property
    def label(self) -> str:
        return self.reference

    def look_up(self, own: Issue, root: Path, view: View) -> str:
        """Unlike the user, the model cannot name just any file."""
        try:
            issue = own if self.reference.lower() in ("", own.key.lower()) else find_report(self.reference, root)
        except UsageError as error:
            raise ToolError(str(error)) from error
        if issue is None or (issue is not own and not view.shows(issue.source)):
            raise ToolError(f"There is no issue `{self.reference}`.")
        return issue.text
