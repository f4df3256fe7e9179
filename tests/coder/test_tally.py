import pytest

from coder.proposal.tally import read_tally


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
