"""From what the user typed to the reports that it means."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from coder.credentials.client import Credentials
from coder.issues.issue import Issue, parse_issue
from coder.issues.local import find_issue
from coder.proposal.checkout import Checkout
from coder.settings import Settings


def read_issues(
    references: Sequence[str], message: str | None, checkout: Checkout, settings: Settings, credentials: Credentials
) -> list[Issue]:
    if message is not None:
        return [parse_issue(os.fsencode(message), "-m")]
    issues = [find_issue(reference, checkout.root) for reference in dict.fromkeys(references)]
    if "-" in references and sys.stderr.isatty():
        # The report used up standard input, and the questions need the keyboard.
        with suppress(OSError):
            sys.stdin = open("/dev/tty")  # noqa: SIM115
    return issues
