import pytest

from coder.proposal.flags import configures_tests, weakened

TEST = b"def test_a():\n    assert f(1) == 'x'\n    assert g(\n        2\n    ) == 3\n"
PYPROJECT = b'[project]\nname = "a"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (b"    assert f(1) == 'x'\n", b"", ["removed"]),
        (b"    assert f", b"    # assert f", ["removed"]),
        (b"== 3", b">= 3", ["changed, and may be looser"]),
        (b"(\n        2\n    )", b"(2)", []),
        (b"'x'", b'"x"', []),
        (b"\n", b"\r\n", []),
        (b"== 3\n", b"== 3\n    assert h()\n", []),
    ],
)
def test_weaker_assertions(old, new, found):
    assert [line.partition(" was ")[2] for line in weakened("t.py", TEST, TEST.replace(old, new))] == found


def test_only_a_shared_files_test_sections_count():
    assert configures_tests("pyproject.toml", PYPROJECT, PYPROJECT.replace(b"-q", b"-k easy"))
    assert not configures_tests("pyproject.toml", PYPROJECT, PYPROJECT.replace(b'"a"', b'"b"'))
    assert configures_tests("tests/conftest.py", b"", b"x = 1")
