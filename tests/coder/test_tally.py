import shlex
import subprocess
import sys

import pytest

from coder.proposal.tally import IMPORT, read_tally
from coder.proposal.tampering import switches_in
from coder.proposal.trial import narrowed


@pytest.mark.parametrize(
    ("output", "passed", "failed", "failures"),
    [
        ("..\n\x1b[32m2 passed\x1b[0m in 0.01s\n", 2, 0, set()),
        (
            "FAILED t.py::test_a[x y] - assert 0\n=== 1 failed, 3 passed, 1 error in 61.2s (0:01:01) ===\n",
            3,
            2,
            {"t.py::test_a[x y]"},
        ),
        ("no tests ran in 0.00s\n", 0, 0, set()),
        ("3 skipped in 0.00s\n", 0, 0, set()),
        (
            "FAIL: test_a (m.C.test_a)\nRan 4 tests in 0.1s\n\nFAILED (failures=1, skipped=1)\n",
            2,
            1,
            {"test_a (m.C.test_a)"},
        ),
        ("Ran 0 tests in 0.000s\n\nOK\n", 0, 0, set()),
        ("test a::b ... FAILED\ntest result: FAILED. 5 passed; 1 failed; 0 ignored\n", 5, 1, {"a::b"}),
        ("--- FAIL: TestA (0.00s)\nok  \tx/a\t0.1s\nok  \tx/b\t0.1s [no tests to run]\n", 1, 1, {"TestA"}),
        ("not ok 2 - adds\n# pass 1\n# fail 1\n", 1, 1, {"adds"}),
        ("Test Suites: 1 passed, 1 total\nTests:       7 passed, 7 total\n", 7, 0, set()),
    ],
)
def test_each_runners_summary_is_counted(output, passed, failed, failures):
    tally = read_tally(output)

    assert (tally.passed, tally.failed, tally.failures) == (passed, failed, failures)


SAMPLE = """
import pytest

def test_import():
    from os import nothing

class TestGroup:
    @pytest.mark.parametrize("text", ["a::b"])
    def test_assertion(self, text):
        assert len(text) == 5

def test_name():
    pytest.brand_new()

def test_none():
    None.upper()
"""


def test_real_pytest_gives_each_failure_its_reason_and_can_be_narrowed(tmp_path):
    (tmp_path / "test_it.py").write_text(SAMPLE)
    command = f"export PYTEST_ADDOPTS; {shlex.quote(sys.executable)} -m pytest -q"

    def tally(script):
        return read_tally(subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout)

    whole, asserting = tally(command), "test_it.py::TestGroup::test_assertion[a::b]"

    assert "assert len(text) == 5\nE       AssertionError: assert 4 == 5" in whole.reasons[asserting]
    assert whole.missing == {"test_it.py::test_import": IMPORT, "test_it.py::test_name": "brand_new"}
    assert tally(narrowed(command, [asserting])).failures == {asserting}


def test_lifting_one_skip_does_not_hide_adding_another():
    before, after = b"@skip\ndef test_a(): 0\ndef test_b(): 0\n", b"def test_a(): 0\n@skip\ndef test_b(): 0\n"

    assert switches_in(after) - switches_in(before) == {"test_b": 1}
