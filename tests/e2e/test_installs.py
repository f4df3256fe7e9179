"""A dependency that the agent adds."""

import pytest

from tests.support.model_server import finish, run, write
from tests.support.project import FIX, TESTS

# Stands for an installer: it records the manifest, and whatever else of the agent's it can see.
POLICY = '[setup]\ncommands = ["grep -v broken requirements.txt; cat requirements.txt calc.py > /opt/installed"]\n'
INSTALLED = "cat /opt/installed"


def prepare(project):
    project.commit({"requirements.txt": "first\n"})
    project.policy(POLICY + "[checks]\ncommands = []\n")


def test_it_is_shown_installed_for_that_task_alone_and_reused(project, model):
    prepare(project)
    model.script([FIX, write("requirements.txt", "first\nsecond\n"), run(INSTALLED)])
    model.script(finish(f"grep second /opt/installed && {TESTS}"), run(INSTALLED), finish())
    project.coder("fix", "317", expect=3)

    shown = project.coder("resume", "--answer", "all", expect=3).stdout
    assert "Install this? second" in shown
    assert "+second" in shown
    assert project.json("resume", "--answer", "yes")["verified"]

    assert model.results[-1] == "first\nsecond\ndef add(a, b):\n    return a - b"
    assert "Set-up" not in project.coder("resume", "-m", "Look again").stderr
    assert "second" in model.results[-1]
    assert "second" not in project.shell(INSTALLED)


@pytest.mark.slow
def test_unattended_or_failing_it_is_not_installed_and_the_model_is_told(project, model):
    prepare(project)
    steps = [write("requirements.txt", "broken\n"), run(INSTALLED), run("true")], finish()
    model.script(*steps, *steps)

    project.fix()
    assert "Not installed: broken" in model.requests[-1]["messages"][-1]["content"]
    assert model.results[1].startswith("first")
    project.settings("confirm_writes = false\n")
    project.coder("fix", "317", expect=3)
    project.coder("resume", "--answer", "yes")
    assert "Installing broken failed" in str(model.requests[-1])
