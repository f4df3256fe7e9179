"""What a reviewer should look at although it fails nothing, such as changes to the tests' configuration."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from coder.code.testing import may_hold_tests
from coder.core.text import some
from coder.git.hunks import content_of
from coder.git.objects import Change, ObjectStore
from coder.workspace.setup.plan import files_named_in

CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|runtests\.py|sitecustomize\.py|\.coveragerc"
    r"|(jest|vitest|playwright|karma)\.(config|conf|setup)\.\w+|\.mocharc\.\w+|nextest\.toml|\.pre-commit-config\.yaml"
    r"|\.rspec|(spec|test)_helper\.rb|phpunit(\.dist)?\.xml(\.dist)?|bunfig\.toml|[^/]*\.runsettings"
    r"|\.(husky|githooks)/.*)$"
)
TEST_SECTION = re.compile(rb"^\[+[^\]\n]*(?:\b(?:py)?test|coverage|tox)[^\]\n]*\].*(?:\n(?!\[).*)*", re.MULTILINE)
DOCTEST = re.compile(rb'>>> .*(?:\n[ \t]*[^\s"].*)*|//[/!] *assert.*')
GRADLE_TESTS = re.compile(
    rb"(?:\b[Tt]est\b|\wTest\b)[>)\"']*(?:\.configure\w*)? *\{(?:[^{}]|\{[^{}]*\})*"
    rb"|\b(?:ex|in)clude(?:Tests|Tags|Categories).*"
)
# The parts of a shared file that are about tests.
SECTIONS = {
    "pyproject.toml": TEST_SECTION,
    "setup.cfg": TEST_SECTION,
    "Cargo.toml": TEST_SECTION,
    "package.json": re.compile(rb'"(?:pre|post)?test[^"\n]*"\s*:\s*"(?:\\.|[^"\\])*"|"(?:jest|mocha)"\s*:\s*\{[^}]*'),
    "CMakeLists.txt": re.compile(rb"(?i)\b(?:set_tests_properties|set_property\s*\(\s*TEST|CTEST_CUSTOM)[^)]*"),
    "meson.build": re.compile(rb"(?:should|expected)_fail\s*:\s*\w+|add_test_setup[^)]*"),
    "Makefile.am": re.compile(rb"^(?:XFAIL_TESTS|\w*LOG_(?:COMPILER|DRIVER)).*", re.MULTILINE),
    "pom.xml": re.compile(rb"(?s)maven-surefire-plugin.*?</plugin>|<(?:skipTests|maven\.test\.\w+)>[^<]*"),
    "build.gradle": GRADLE_TESTS,
    "build.gradle.kts": GRADLE_TESTS,
    "Rakefile": re.compile(rb"(?s)(?:Test|Rake)Task.*?\bend\b"),
    "Makefile": re.compile(rb"^(?:test|check|lint)[\w-]*:.*(?:\n\t.*)*", re.MULTILINE),
}


def configures_tests(path: str, before: bytes, after: bytes) -> bool:
    if section := SECTIONS.get(path.rpartition("/")[2]):
        return b" ".join(section.findall(before)).split() != b" ".join(section.findall(after)).split()
    return bool(CONFIGURATION.search(path))


def flags(store: ObjectStore, changes: Sequence[Change], commands: Sequence[str]) -> Iterator[str]:
    scripts = {posixpath.normpath(word) for word in files_named_in(commands) if not may_hold_tests(word)}
    for path, old, new in changes:
        before, after = content_of(store, old), content_of(store, new)
        if configures_tests(path, before, after):
            yield f"the test configuration in {path} changed"
        elif path in scripts:
            yield f"{path}, which a check names, changed"
        if path.endswith((".py", ".rs", ".rst")) and set(DOCTEST.findall(before)) - set(DOCTEST.findall(after)):
            yield f"an example in {path} changed, and if it is a doc test its old version was not run"


def repository_flags(store: ObjectStore, ignored: Sequence[str]) -> Iterator[str]:
    if ignored:
        yield f"git ignores {some(ignored)}, which the change adds; after --apply, use `git add -f`"
    if store.unfetched:
        yield f"the tests ran without files that this partial clone could not fetch, such as {min(store.unfetched)}"
