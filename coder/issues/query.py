"""The open issues that carry some labels."""

import re
from collections.abc import Sequence

from coder.credentials.client import Credentials
from coder.errors import UsageError
from coder.issues.api import Api
from coder.issues.forge import Forge, find_forge
from coder.issues.issue import Issue
from coder.issues.local import list_reports, read_report
from coder.issues.references import Numbered
from coder.issues.trackers import fetch
from coder.proposal.checkout import Checkout
from coder.settings import Settings

FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---", re.DOTALL)
FRONT_MATTER_BYTES = 16 << 10
CLOSED = {"closed", "done", "fixed", "resolved"}


def values_of(names: str, front_matter: str) -> set[str]:
    """Written as `a, b`, as `[a, b]`, or as a list on the following lines."""
    field = re.search(rf"^(?:{names})[ \t]*:(.*(?:\n\s*-[ \t].*)*)", front_matter, re.MULTILINE)
    items = re.split(r",|\n\s*-", re.sub(r"[ \t]#.*", "", field[1])) if field else []
    return {item.strip(" \t\n[]\"'") for item in items}


def is_wanted(start: bytes, labels: Sequence[str]) -> bool:
    found = FRONT_MATTER.match(start.decode("utf-8-sig", "replace").replace("\r\n", "\n").casefold())
    if not found or values_of("state|status", found[1]) & CLOSED:
        return False
    return {label.casefold() for label in labels} <= values_of("labels?", found[1])


def labelled(labels: Sequence[str], checkout: Checkout, settings: Settings, credentials: Credentials) -> list[Issue]:
    """As with a single reference, the repository's own reports win over its tracker."""
    labels = [label.strip() for given in labels for label in given.split(",")]
    if not all(labels):
        raise UsageError("A label is empty. Name one, as in --label bug.")
    local = []
    for path in list_reports(checkout.root):
        with path.open("rb") as file:
            if is_wanted(file.read(FRONT_MATTER_BYTES), labels):
                local.append(read_report(path, checkout.root))
    if local or not (forge := find_forge(checkout, settings)):
        return local
    return [fetch(Numbered(forge, number), credentials).as_issue() for number in _numbers(forge, labels, credentials)]


def _numbers(forge: Forge, labels: Sequence[str], credentials: Credentials) -> list[int]:
    api = Api(credentials, forge.service(), f"the issues of {forge.host}/{forge.project}")
    state, number = ("open", "number") if forge.kind == "github" else ("opened", "iid")
    with api.expecting_shape():
        listed = api.pages(f"{forge.path}/issues", state=state, labels=",".join(labels))
        return sorted({int(issue[number]) for issue in listed if "pull_request" not in issue})
