import pytest

from policies.resolved import CheckOptions, PolicyError


def test_tables_stand_beside_plain_commands(load):
    checks = load('checks.commands = ["a", {Command = "b", paths = ["web/"], timeout = 5}]').policy.checks

    assert checks.commands == ("a", "b")
    assert list(map(checks.options_of, "ab")) == [CheckOptions(), CheckOptions(paths=("web/",), timeout=5)]


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ('{command = "a", path = ["b"]}', "nearest valid key is checks.commands.paths"),
        ('{paths = ["b"]}', "command: is required"),
        ('{command = "a", paths = []}', "must not be empty"),
        ('{command = "a", timeout = 0}', "greater than 0"),
        ('"a", {command = "a", timeout = 1}', "listed twice"),
    ],
)
def test_a_bad_check_is_explained(load, entries, problem):
    with pytest.raises(PolicyError, match=problem):
        load(f"checks.commands = [{entries}]")
