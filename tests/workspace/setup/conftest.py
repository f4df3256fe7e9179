import subprocess
import sys

import pytest

from coder.git.objects import EMPTY_TREE, Entry, ObjectStore
from coder.git.visible_tree import VisibleTree
from coder.workspace.setup.plan import detect
from coder.workspace.setup.python.lock_tools import LOCK_TOOLS
from policies.load import load_policy
from policies.paths import PathRules
from sandbox.guest.layout import REGULAR
from tests.support.python_project import Index, PythonProject
from tests.support.web import Server


class Repository:
    def __init__(self, folder):
        self.folder = folder
        (folder / "borrowed").mkdir()
        self.store = ObjectStore(folder / "store", folder / "borrowed")
        self.use_policy("")

    def use_policy(self, text):
        (self.folder / "policy.toml").write_text(text)
        self.policy = load_policy(self.folder / "policy.toml").policy
        self.view = VisibleTree(self.store, PathRules(self.policy.paths))

    def tree(self, files, base=EMPTY_TREE):
        blobs = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
        return self.store.edit(base, {path: Entry(REGULAR, self.store.write(data)) for path, data in blobs.items()})

    def plan(self, files):
        return detect(self.view, self.policy, self.tree(files))


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    yield repository
    repository.store.close()


@pytest.fixture(scope="session")
def installers(tmp_path_factory):
    """The folder of the programs, from the same packages as in a real set-up."""
    folder = tmp_path_factory.mktemp("installers")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "uv"], check=True)
    for package in filter(None, (tool.package for tool in LOCK_TOOLS.values())):
        places = [f"UV_TOOL_DIR={folder}/tools", f"UV_TOOL_BIN_DIR={folder}/bin"]
        install = [folder / "bin/uv", "tool", "install", "-q", "--compile-bytecode", "--python", sys.executable]
        subprocess.run(["env", *places, *install, package], check=True)
    return folder / "bin"


@pytest.fixture
def python_project(repository, installers, tmp_path):
    with Server(Index) as index:
        yield PythonProject(tmp_path / "app", repository, installers, index)
