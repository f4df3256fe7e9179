from html.parser import HTMLParser
from pathlib import Path

from coder.insight.sides import side_by_side
from tests.insight.kit import MARKUP_AS_TEXT, step


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.source = Path(path.strip()).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.append((self.tags[-1][0], data))

    def within(self, tag):
        return "|".join(text for name, text in self.texts if name == tag)


def test_outside_text_stays_text_and_the_page_needs_nothing_else(shelf):
    shelf.hostile_task()

    page = Page(shelf.coder("report").stdout)

    assert not {tag for tag, _ in page.tags} & {"script", "img", "link", "iframe", "object"}
    attributes = [item for _, found in page.tags for item in found.items()]
    assert not [name for name, _ in attributes if name.startswith(("on", "src", "style"))]
    assert all(value.startswith("#") for name, value in attributes if name == "href")
    assert any(value.startswith("default-src 'none'; style-src 'sha256-") for _, value in attributes if value)
    assert "\x1b" not in page.source and "\u202e" not in page.source
    for tag in ("bdi", "blockquote", "pre", "td", "code", "p"):
        assert MARKUP_AS_TEXT in page.within(tag), tag
    assert "a <del>-</del> b" in page.source and "a <ins>+</ins> b" in page.source
    assert "NOT VERIFIED" in page.within("p") and "$0.0100 + unknown" in page.within("dd")
    assert [found["class"] for tag, found in page.tags if tag == "rect" and "class" in found][-2:] == [
        "cost",
        "unknown",
    ]
    assert shelf.git("status", "--porcelain", "--ignored") == ""


def test_only_a_report_is_overwritten(shelf):
    shelf.task()
    (shelf.root / "link").symlink_to("nowhere")

    for name in ("calc.py", "tests", "link"):
        assert "is not a coder report" in shelf.coder("report", "-o", name, expect=2).stderr
    assert shelf.git("status", "--porcelain") == "?? link"
    for _ in range(2):
        assert shelf.coder("report", "-o", "out/r.html").stdout == f"{shelf.root}/out/r.html\n"


def test_a_known_secret_is_masked_and_a_discarded_task_keeps_its_page(shelf):
    secret = "abcd1234efgh5678"
    shelf.task(step("write", "key.py", tree=shelf.tree({"key.py": f"KEY = '{secret}'\n"})))
    assert "KEY = '[masked by coder]'" in Page(shelf.coder("report", MY_TOKEN=secret).stdout).within("td")

    shelf.coder("discard")
    assert "The draft was discarded." in Page(shelf.coder("report").stdout).within("p")


def test_every_kind_of_change_is_laid_side_by_side(shelf):
    shelf.commit({"a b/old.txt": "same\n" * 9, "crlf": "a\r\nb c\r\n", "gone": "x\n", "sql": "top\n-- a\nend"})
    changes = {"a b/old.txt": None, "a b/new.txt": "same\n" * 9, "crlf": "a\r\nb d\r\n", "gone": None}
    tree = shelf.tree(changes | {"sql": "top\n++ a\n@@ more\nend\n", "image": b"\0\1\2\3" * 9})
    task = shelf.task()

    files = {f.name: f for f in side_by_side(task.store.readable_patch(task.state.base.tree, tree).decode())}

    def lines(name):
        rows = [row for _, rows in files[name].hunks for row in rows]
        return [[s and (s.number, "".join(f"[{t}]" if m else t for t, m in s.pieces)) for s in r[:2]] for r in rows]

    assert list(files) == ["a b/new.txt", "crlf", "gone", "image", "sql"]
    assert "rename from a b/old.txt" in files["a b/new.txt"].notes
    assert "Binary file: its content is NOT shown." in files["image"].notes
    assert lines("crlf") == [[(1, "a"), (1, "a")], [(2, "b [c]"), (2, "b [d]")]]
    assert lines("gone") == [[(1, "x"), None]]
    assert lines("sql") == [
        [(1, "top"), (1, "top")],
        [(2, "[--] a"), (2, "[++] a")],
        [(3, "end"), (3, "@@ more")],
        [None, (4, "end")],
    ]
    assert files["sql"].hunks[0][1][2].old.unended
