"""The report in a real browser. On Debian: apt-get install chromium"""

import pytest

from tests.insight.browser import chromium
from tests.insight.kit import MARKUP_AS_TEXT

pytestmark = pytest.mark.slow
FITS = "document.documentElement.scrollWidth <= innerWidth"
OPEN_ALL = "document.querySelectorAll('details').forEach(part => part.open = true) ?? true"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.mark.parametrize(
    ("scheme", "width", "background"), [("light", 1280, "rgb(255, 255, 255)"), ("dark", 420, "rgb(17, 21, 27)")]
)
def test_the_page_is_styled_loads_nothing_and_shows_markup_as_text(shelf, tab, scheme, width, background):
    shelf.hostile_task()
    path = shelf.coder("report").stdout.strip()

    tab.visit(path, scheme, width)
    tab.value(OPEN_ALL)

    assert tab.value("getComputedStyle(document.body).backgroundColor") == background
    assert tab.value("document.title") == f"ISSUE-317: {MARKUP_AS_TEXT}"
    assert tab.value("document.querySelectorAll('script, img').length") == 0
    for section in ("summary", "evidence", "change", "timeline"):
        assert MARKUP_AS_TEXT in tab.value(f"document.getElementById('{section}').innerText")
    assert tab.value(FITS)
    assert [sent["request"]["url"] for sent in tab.seen("Network.requestWillBeSent")] == [f"file://{path}"]
    assert tab.seen("Log.entryAdded") == []

    planted = "const s = document.createElement('script'); s.text = 'window.ran = true'; document.body.append(s)"
    assert tab.value(f"{planted}; 'ran' in window") is False


def test_a_large_task_opens_folded_and_holds_everything(shelf, tab):
    shelf.large_task()

    tab.visit(shelf.coder("report").stdout.strip())

    assert tab.value("document.documentElement.scrollHeight") < 5000
    assert "Steps 401 to 450\nSteps 451 to 500" in tab.value("document.getElementById('timeline').innerText")
    tab.value(OPEN_ALL)
    assert tab.value(FITS)
    counts = "['del', 'ins', 'rect.cost', 'tr.model'].map(name => document.querySelectorAll(name).length)"
    assert tab.value(counts) == [2500, 2500, 500, 500]
    old, new = (tab.value(f"document.querySelector('td.{s}').getBoundingClientRect().toJSON()") for s in ("old", "new"))
    assert old["top"] == new["top"] and old["right"] < new["left"]
