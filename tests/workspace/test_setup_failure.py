import pytest

from coder.workspace.setup_failure import LINE_WIDTH, likeliest_cause


@pytest.mark.parametrize(
    ("before", "cause", "after"),
    [
        ("error: subprocess-exited-with-error", "x.c:1:10: fatal error: ffi.h: No such file", "error: command failed"),
        ("No solution found", "Because nope was not found, your requirements are unsatisfiable.", "hint: look"),
        ("Collecting nope", "ERROR: No matching distribution found for nope", "[notice] A new release"),
        ("npm error code E404", "npm error 404 Not Found - nope", "npm error A complete log is in a file"),
        ("Traceback (most recent call last):", "ModuleNotFoundError: No module named 'x'", "error: metadata"),
        ("➤ YN0000: ┌ Fetch step", "➤ YN0001: │ RequestError: timed out", "➤ YN0000: · Failed with errors in 7s"),
        ("working", "the last line, for want of a better one", ""),
    ],
)
def test_the_cause_is_picked_from_an_installers_log(before, cause, after):
    assert likeliest_cause(f"{before}\r\n  {cause}\n{after}\n") == cause


def test_a_long_cause_is_cut():
    assert len(likeliest_cause("error: " + "x" * 3000)) == LINE_WIDTH


def test_a_failure_leads_with_its_cause_and_ends_with_the_next_step(project):
    project.policy(f'[setup]\ncommands = ["seq 50; no-such-program {"x " * 1500}"]')
    told = project.coder("run", "--", "true", expect=125).stderr
    first, *_, last = told[told.index("coder: ") :].splitlines()
    assert first.endswith("no-such-program: command not found")
    assert "coder setup --repair" in last
    assert max(map(len, told.splitlines())) < 250


@pytest.mark.slow
def test_a_host_that_was_not_reached_is_named_as_the_cause(project):
    project.policy('[setup]\nnetwork = []\ncommands = ["git ls-remote https://files.test/x"]')
    told = project.coder("run", "--", "true", expect=125).stderr
    assert "Set-up failed: files.test:443 could not be reached: it is not granted" in told
