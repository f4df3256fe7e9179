"""The detected install command, run by real uv against an index on loopback."""

import hashlib
import re
from pathlib import Path

import pytest

from coder.workspace.setup import scripts
from tests.support.web import WHEEL, wheel

pytestmark = pytest.mark.slow

CONTENT = wheel()
RIGHT, WRONG = (f"sha256:{hashlib.sha256(data).hexdigest()}" for data in (CONTENT, b"another wheel"))
PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["greeting"]\n'
PACKAGE = '[[package]]\nname = "greeting"\nversion = "1.0"\n'
OTHER = f'[[package]]\nname = "unused"\nversion = "2"\nfiles = [\n    {{file = "unused.whl", hash = "{RIGHT}"}},\n]\n'
ENTRY = f'[\n    {{file = "{WHEEL}", hash = "HASH"}},\n]\n'
PINNED = "greeting==1.0 \\\n    --hash=HASH\n"
LOCKS = {
    "uv": {"uv.lock": f'version = 1\n{PACKAGE}wheels = [\n    {{ url = "{WHEEL}", hash = "HASH", size = 1 }},\n]\n'},
    "poetry": {"poetry.lock": f'{PACKAGE}files = {ENTRY}{OTHER}[metadata]\ncontent-hash = "0"\n'},
    "old poetry": {"poetry.lock": f"{PACKAGE}{OTHER}[metadata.files]\ngreeting = {ENTRY}"},
    "pdm": {"pdm.lock": f'[metadata]\ncontent_hash = "{RIGHT}"\n{OTHER}{PACKAGE}files = {ENTRY}'},
    "old pdm": {"pdm.lock": f'{PACKAGE}{OTHER}[metadata.files]\n"greeting 1.0" = {ENTRY}'},
    "pipenv": {"Pipfile.lock": '{"default": {"greeting": {"version": "==1.0", "hashes": ["HASH"]}}}'},
    "requirements": {"requirements.txt": PINNED},
    "requirements beside a lock": {"requirements-test.txt": PINNED, "uv.lock": PACKAGE},
    "a lock beside requirements": {
        "requirements-test.txt": PINNED.replace("HASH", RIGHT),
        "poetry.lock": f"{PACKAGE}files = {ENTRY}",
    },
}


@pytest.fixture
def install(python_project):
    python_project.publish(content=CONTENT)

    def run(files, then=""):
        python_project.write({"pyproject.toml": PYPROJECT} | files)
        return python_project.install(then)

    return run


@pytest.mark.parametrize("files", LOCKS.values(), ids=LOCKS)
def test_set_up_succeeds_only_with_the_locked_wheel(install, python_project, files):
    refused = install({name: text.replace("HASH", WRONG) for name, text in files.items()})
    assert refused.returncode and re.search("Hash mismatch|no overlapping hashes", refused.stdout), refused

    accepted = install({name: text.replace("HASH", RIGHT) for name, text in files.items()})
    assert accepted.returncode == 0 and "greeting-1.0" in python_project.installed, accepted


def test_the_hashes_of_a_version_that_no_longer_fits_do_not_stop_set_up(install):
    lock = PACKAGE.replace("1.0", "0.9") + f"files = {ENTRY.replace('HASH', WRONG)}"
    assert (
        install({"pyproject.toml": PYPROJECT.replace("greeting", "greeting>=1"), "poetry.lock": lock}).returncode == 0
    )


def test_a_linter_changes_no_installed_package_and_cannot_fail(install, python_project):
    script = Path(scripts.__file__).parent / "uv_install.py"
    done = install({}, then=f" && python {script} --linters greeting==9")
    assert done.returncode == 0 and "Going on without greeting==9" in done.stdout, done
    assert "greeting-1.0" in python_project.installed
