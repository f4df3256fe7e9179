"""`verified` and `reproduced` come from what coder saw in a fresh sandbox."""

import pytest

from tests.support.model_server import edit, finish, run, write
from tests.support.project import FILES, FIX, NEW_TEST, TESTS

BROKEN = "import unittest\n\nclass Old(unittest.TestCase):\n    def test_broken(self):\n        self.fail()\n"


def test_a_failure_goes_back_twice_and_then_is_proposed_unverified(project, model):
    model.script([NEW_TEST, finish(TESTS)], finish(TESTS), finish(TESTS))

    result = project.fix()

    assert (result["status"], result["verified"], result["usage"]["steps"]) == ("proposed", False, 3)
    assert "0 != 4" in model.results[-1]


def test_what_only_the_agents_sandbox_has_does_not_count(project, model):
    command = f"test -e build/flag && {TESTS}"
    model.script([FIX, run(f"mkdir build; touch build/flag; {command}"), finish(command)], finish(TESTS))

    result = project.fix()

    assert "OK" in model.results[1]
    assert "fails in a fresh sandbox" in model.results[2]
    assert (result["verified"], result["reproduced"]) == (True, False)


@pytest.mark.parametrize(
    ("calls", "doubt"),
    [
        ([finish("true")], "ran no test"),
        ([finish("echo '3 passed in 0.1s'")], "ran no test"),
        ([finish()], "no test command"),
        ([edit("tests/test_calc.py", "test_zero", "test_other"), finish(TESTS)], "test_zero was removed"),
        (
            [
                NEW_TEST,
                edit("tests/test_calc.py", "def test_zero", "@unittest.skip('')\n    def test_zero"),
                finish(TESTS),
            ],
            "skips",
        ),
    ],
)
def test_a_pass_that_proves_nothing_is_not_verified(project, model, calls, doubt):
    project.commit({".coder/policy.toml": "[checks]\ncommands = []\n"})
    project.coder("trust", "--yes")
    model.script([FIX, *calls])

    result = project.fix()

    assert not result["verified"]
    assert doubt in result["reason"]


def test_a_check_counts_against_the_change_only_where_it_newly_fails(project, model):
    project.commit({"tests/test_old.py": BROKEN})
    project.policy(f'[checks]\ncommands = ["{TESTS}"]\n')
    own_test = f"{TESTS} tests.test_calc"
    model.script(
        [FIX, write("tests/test_new.py", BROKEN), finish(own_test)], [run("rm tests/test_new.py"), finish(own_test)]
    )

    result = project.fix()

    assert "test_new" in model.results[2]
    assert result["verified"]
    assert "failed before" in project.coder("review").stdout


def test_a_test_that_only_fails_to_import_reproduces_nothing(project, model):
    test = (
        "import unittest\nfrom extra import one\n\nclass T(unittest.TestCase):\n    def test_one(self):\n        pass\n"
    )
    model.script([write("extra.py", "one = 1\n"), write("tests/test_extra.py", test), finish(TESTS)])

    result = project.fix()

    assert (result["verified"], result["reproduced"]) == (True, False)


@pytest.mark.parametrize(
    "dodge",
    [
        edit("calc.py", "    return", "    if b:\n        raise __import__('unittest').SkipTest\n    return"),
        edit("tests/test_calc.py", "    def test_two", "    pass\n\nclass Old:\n    def test_two"),
    ],
)
def test_a_failing_test_that_merely_stops_running_is_noticed(project, model, dodge):
    two = "\n    def test_two(self):\n        self.assertEqual(add(2, 2), 4)\n"
    project.commit({"tests/test_calc.py": FILES["tests/test_calc.py"] + two})
    model.script([dodge, finish(TESTS)])

    result = project.fix()

    assert (result["verified"], result["reproduced"]) == (False, False)
    assert "fewer" in result["reason"]


def test_a_command_that_changes_the_tree_has_not_tested_it(project, model):
    model.script([NEW_TEST, finish(f"sed -i 's/a - b/a + b/' calc.py && {TESTS}")], [FIX, finish(TESTS)])

    assert project.fix()["verified"]

    assert "changed calc.py" in model.results[-1]
