"""Each tool writes its own lock file, and the detected command then installs from that."""

from typing import NamedTuple

import pytest

from tests.support.web import WHEEL, wheel

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["greeting>=1"]\n'
GROUPS = '[dependency-groups]\ntest = ["checker"]\ndocs = ["writer"]\n'
POETRY = """[tool.poetry]
package-mode = false
source = [{ name = "own", url = "ADDRESS/simple" }]
dependencies = { python = ">=3.11", greeting = ">=1" }
group.test.dependencies.checker = "*"
group.docs.dependencies.writer = "*"
"""
PIPFILE = '[packages]\ngreeting = ">=1"\n[tests]\nchecker = "*"\n[docs]\nwriter = "*"\n'


class Sample(NamedTuple):
    manifest: str
    text: str
    locking: str
    installer: str


SAMPLES = {
    "uv": Sample("pyproject.toml", PROJECT + GROUPS, "uv lock", "uv"),
    "poetry": Sample("pyproject.toml", POETRY, "poetry lock", "poetry"),
    "pdm": Sample("pyproject.toml", PROJECT + GROUPS, "PDM_PYPI_URL=$UV_DEFAULT_INDEX pdm lock", "pdm"),
    "pipenv": Sample("Pipfile", PIPFILE, "PIPENV_PYPI_MIRROR=$UV_DEFAULT_INDEX pipenv lock", "pip"),
}
for_each_tool = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


def lock(project, sample):
    """Afterwards there is a newer release."""
    for package in ("greeting", "checker", "writer"):
        project.publish(package)
    project.write({sample.manifest: sample.text})
    locked = project.shell(sample.locking)
    assert locked.returncode == 0, locked
    project.publish(version="2.0")
    if sample.installer == "poetry":  # uv then finds the same packages through the project's source
        del project.env["UV_DEFAULT_INDEX"]


def installed_in(project):
    before, done = project.files, project.install()
    assert done.returncode == 0 and project.files == before, done
    return project.installed


@for_each_tool
def test_its_own_tool_installs_just_what_the_tests_need(python_project, sample):
    lock(python_project, sample)
    assert installed_in(python_project) == {"greeting-1.0": sample.installer, "checker-1.0": sample.installer}


@for_each_tool
def test_what_the_lock_lacks_is_made_to_fit_it(python_project, sample):
    lock(python_project, sample)
    python_project.publish("plugin", "1.0", ["greeting"])
    python_project.publish("plugin", "2.0", ["greeting>=2"])
    python_project.write({"tox.ini": "[testenv]\ndeps = plugin\n"})
    installed = installed_in(python_project)
    assert (installed["greeting-1.0"], installed["plugin-1.0"]) == (sample.installer, "uv")


@for_each_tool
def test_a_stale_lock_file_is_left_to_uv(python_project, sample):
    lock(python_project, sample)
    python_project.write({sample.manifest: sample.text.replace('>=1"', '>=2"')})
    assert installed_in(python_project) == {"greeting-2.0": "uv", "checker-1.0": "uv"}


@for_each_tool
def test_a_changed_download_stops_set_up(python_project, sample):
    lock(python_project, sample)
    python_project.publish(content=wheel(requires=["checker"]))
    done = python_project.install()
    assert done.returncode and "Hash mismatch" in done.stdout and "greeting-1.0" not in python_project.installed, done


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm"])
def test_so_does_another_version_at_a_locked_address(python_project, tool):
    text = SAMPLES[tool].text.replace("greeting>=1", f"greeting @ ADDRESS/files/{WHEEL}")
    lock(python_project, SAMPLES[tool]._replace(text=text.replace('">=1"', f'{{ url = "ADDRESS/files/{WHEEL}" }}')))
    python_project.publish(content=wheel(requires=["checker"]))
    lock_file = python_project.folder / f"{tool}.lock"
    lock_file.write_text(lock_file.read_text().replace('\nversion = "1.0"', '\nversion = "0.9"'))
    done = python_project.install()
    assert "Hash mismatch for greeting" in done.stderr and "greeting-1.0" not in python_project.installed, done


def test_poetry_does_not_go_round_the_users_index(python_project):
    lock(python_project, SAMPLES["poetry"])
    python_project.env["UV_DEFAULT_INDEX"] = f"{python_project.address}/simple"
    assert installed_in(python_project) == {"greeting-1.0": "uv", "checker-1.0": "uv"}


@pytest.mark.parametrize("settings", ["[install]\ncache = true\n", "[python]\nuse_venv = false\n"])
def test_the_packages_are_in_the_virtualenv_whatever_pdm_is_told(python_project, settings):
    python_project.write({"pdm.toml": settings})
    lock(python_project, SAMPLES["pdm"])
    done = python_project.install(" && python -c 'import greeting'")
    assert done.returncode == 0 and python_project.installed["greeting-1.0"] == "pdm", done
