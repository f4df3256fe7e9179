import pytest

from coder.credentials.client import Credentials
from coder.issues.query import is_wanted, labelled
from coder.settings import load_settings
from tests.support.tracker_server import GITHUB, GITLAB


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("---\nlabels: bug, ui\n---\n", True),
        ('\ufeff---\r\nLabels: ["Bug", ui]  # sorted\r\n---\r\n', True),
        ("\n---\nlabels:\n  - ui\n\n  - bug\ntitle: x\n---\n", True),
        ("---\nlabels: bug\n---\n", False),
        ("---\nlabels: debug, ui\n---\n", False),
        ("---\nlabels: bug, ui\nstatus: Closed\n---\n", False),
        ("labels: bug, ui\n", False),
    ],
)
def test_front_matter_must_have_every_label(text, wanted):
    assert is_wanted(text.encode(), ["bug", "UI"]) is wanted


@pytest.mark.parametrize(("kind", "path", "state"), [("github", GITHUB, "open"), ("gitlab", GITLAB, "opened")])
def test_a_forge_gives_its_open_issues_oldest_first(clone, kind, path, state):
    server = clone.serve(kind)
    for number in (9, 5, 2):
        server.add_issue(number)
    pulls = [{"number": 7, "pull_request": {}}] * (kind == "github")
    server.pages[f"{path}/issues"] = [server.pages[f"{path}/issues/{number}"] for number in (9, 5, 2)] + pulls
    credentials = Credentials(settings := load_settings())

    with credentials.leased("test"):
        issues = labelled(["bug", "ui"], clone.checkout, settings, credentials)

    assert [issue.key for issue in issues] == ["ISSUE-2", "ISSUE-5", "ISSUE-9"]
    assert server.seen[0].query.items() >= {"labels": "bug,ui", "state": state}.items()
