"""Which files belong to a project's tests, and what a test's definition looks like."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from coder.git.objects import ObjectStore, join, subtree
from sandbox.guest.layout import FOLDER

TEST_FOLDER = (
    r"tests?|testing|specs?|__(?:tests|fixtures|mocks|snapshots)__|testdata|[\w.]+\.\w*Tests"
    r"|(?:common|jvm|js|native|integration|functional)Test|testFixtures"  # Gradle's source sets
)
TEST_PATH = re.compile(rf"(^|/)({TEST_FOLDER})/|(^|/)(test_[^/]*|tests?|conftest)\.py$|[._](test|spec)\.\w+$")
TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*|tests?)\.py$|[._](test|spec)\.\w+$|Tests?\.(java|kt|cs|php)$"
    r"|(^|/)((test|spec)_(?!helper)[^/]*\.rb|(test[_-][^/]*|[^/]*[_-](unit)?tests?|tests?)\.(c|cc|cpp|cxx))$"
)
TEST_MARKS = re.compile(r"^(unit)?(tests?|spec)|(tests?|spec)$")
DEFINITION = re.compile(
    rb"""^[ \t]*(?:async\ )?def\ (test\w*)
       | ^func\ (Test\w*)
       | \#\[(?:\w+::)?test\b[^\n]*\s+(?:\#\[[^\n]*\s+){0,5}(?:pub\ )?(?:async\ )?fn\ (\w+)
       | ^[ \t]*(?:it|test)(?:\.\w+)?\(\s*["'`]([^\n"'`]*)""",
    re.MULTILINE | re.VERBOSE,
)
# A package may ship a folder of one of these names, say with helpers for its users' tests.
AMBIGUOUS_FOLDERS = ("test", "testing", "spec", "specs", "fixtures", "golden", "snapshots", "test_data", "test-data")
PROJECT_FILES = (
    "pyproject.toml",
    "setup.py",
    "package.json",
    "Cargo.toml",
    "Gemfile",
    "composer.json",
    "CMakeLists.txt",
)
# In these languages a runner takes any file of a test folder, whatever its name.
FOUND_BY_FOLDER = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".rs", ".kt")


def is_test_file(path: str) -> bool:
    """A guess from the path alone."""
    return bool(TEST_PATH.search(path))


def may_hold_tests(path: str) -> bool:
    return bool(TEST_NAME.search(path)) or (is_test_file(path) and path.endswith(FOUND_BY_FOLDER))


@lru_cache(maxsize=1 << 14)
def subject_of(name: str) -> str:
    """One spelling for the name of a module and that of its tests."""
    return TEST_MARKS.sub("", name.lower().replace("_", "").replace(".", "").replace("-", "")).removesuffix("s")


def belongs_to_tests(store: ObjectStore, tree: str, path: str) -> bool:
    """Whether the file, which the tree has, is a test or only serves tests."""
    *folders, name = path.split("/")
    if name.endswith(".go") and "testdata" not in folders:
        return name.endswith("_test.go")
    if any(_is_test_folder(store, tree, folders[: depth + 1]) for depth in range(len(folders))):
        return True
    if name in ("test.py", "tests.py"):
        return bool(DEFINITION.search(store.content(tree, path) or b""))
    return name == "conftest.py" or name.endswith(".snap") or bool(TEST_NAME.search(path))


def _is_test_folder(store: ObjectStore, tree: str, names: list[str]) -> bool:
    *above, name = names
    if name not in AMBIGUOUS_FOLDERS:
        return bool(re.fullmatch(TEST_FOLDER, name))
    beside = store.entries(subtree(store.lookup(tree, "/".join(above))))
    is_a_source_set = names[-2:] == ["src", "test"] and "main" in beside  # of Maven or Gradle
    if not above or is_a_source_set or any(file in beside for file in PROJECT_FILES):
        return True
    return any(map(TEST_NAME.search, _own_files(store, subtree(beside.get(name)))))


def _own_files(store: ObjectStore, folder: str) -> Iterator[str]:
    """Not those of a test folder inside it, which test the helpers themselves."""
    for name, entry in store.entries(folder).items():
        if entry.mode != FOLDER:
            yield name
        elif not re.fullmatch(TEST_FOLDER, name):
            yield from _own_files(store, entry.sha)


def tests_served_by(store: ObjectStore, tree: str, path: str) -> list[str]:
    """The file itself. For a helper or data, also the test files of the nearest folder that has any."""
    folder = path
    while folder and not TEST_NAME.search(path):
        folder = posixpath.dirname(folder)
        files = (join(folder, name) for name, _ in store.walk(subtree(store.lookup(tree, folder))))
        if found := list(filter(may_hold_tests, files)):
            return [path, *found] if path.endswith(".py") else found
    return [path]
