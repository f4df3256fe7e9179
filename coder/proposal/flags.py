"""What a reviewer should look at although it fails nothing: weaker tests, and changed test configuration."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from coder.proposal.hunks import content_of
from coder.proposal.objects import Change, ObjectStore
from coder.proposal.tampering import DEFINITION, is_test_file, name_in

ASSERTION = re.compile(
    rb"^[ \t]*(?:with |await )?(?:[\w.]*\.)?(?:assert|expect\(|raises\(|warns\(|fail\(|require\.|t\.(?:Error|Fatal))",
    re.MULTILINE,
)
LAYOUT = re.compile(rb"""[\s"'(),;]""")  # what a formatter may change
MAX_STATEMENT = 4000
CONFIGURATION = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|runtests\.py|sitecustomize\.py|\.coveragerc"
    r"|(jest|vitest|playwright|karma)\.(config|conf|setup)\.\w+|\.mocharc\.\w+|nextest\.toml|\.pre-commit-config\.yaml"
    r"|\.(husky|githooks)/.*)$"
)
TEST_SECTION = re.compile(rb"^\[+[^\]\n]*(?:\b(?:py)?test|coverage|tox)[^\]\n]*\].*(?:\n(?!\[).*)*", re.MULTILINE)
# The parts of a shared file that are about tests.
SECTIONS = {
    "pyproject.toml": TEST_SECTION,
    "setup.cfg": TEST_SECTION,
    "Cargo.toml": TEST_SECTION,
    "package.json": re.compile(rb'"(?:pre|post)?test[^"\n]*"\s*:\s*"(?:\\.|[^"\\])*"|"(?:jest|mocha)"\s*:\s*\{[^}]*'),
    "Makefile": re.compile(rb"^(?:test|check|lint)[\w-]*:.*(?:\n\t.*)*", re.MULTILINE),
}


def assertions(body: bytes) -> Iterator[bytes]:
    for match in ASSERTION.finditer(body):
        statement = b""
        for line in body[match.start() : match.start() + MAX_STATEMENT].splitlines():
            statement += line.partition(b"  # ")[0]
            if sum(map(statement.count, b"([{")) <= sum(map(statement.count, b")]}")):
                break
        yield LAYOUT.sub(b"", statement)


def assertions_by_test(source: bytes) -> dict[str, Counter[bytes]]:
    tests: dict[str, Counter[bytes]] = {}
    starts = list(DEFINITION.finditer(source))
    for match, end in zip(starts, [*map(re.Match.start, starts[1:]), len(source)], strict=False):
        tests.setdefault(name_in(match), Counter()).update(assertions(source[match.end() : end]))
    return tests


def weakened(path: str, before: bytes, after: bytes) -> Iterator[str]:
    """Whether a changed assertion is looser takes a reader, so each is named."""
    tests = assertions_by_test(after)
    for name, old in assertions_by_test(before).items():
        if (new := tests.get(name)) is not None and old - new:
            what = "removed" if new.total() < old.total() else "changed, and may be looser"
            yield f"an assertion of {name} in {path} was {what}"


def configures_tests(path: str, before: bytes, after: bytes) -> bool:
    if section := SECTIONS.get(path.rpartition("/")[2]):
        return b" ".join(section.findall(before)).split() != b" ".join(section.findall(after)).split()
    return bool(CONFIGURATION.search(path))


def flags(store: ObjectStore, changes: Sequence[Change]) -> Iterator[str]:
    for path, old, new in changes:
        before, after = content_of(store, old), content_of(store, new)
        if is_test_file(path) or path.endswith(".rs"):
            yield from weakened(path, before, after)
        if configures_tests(path, before, after):
            yield f"the test configuration in {path} changed"


def is_new_name(store: ObjectStore, changes: Sequence[Change], name: str) -> bool:
    """Whether the change brings the name in and its tests use it. A name that only the code uses is the bug's own."""
    word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
    definition = re.compile(rb"(?:\b(?:def|class|function|const) +|^(?=\w+ *[=:]))" + word.pattern, re.MULTILINE)
    used = added = False
    for path, old, new in changes:
        before, after = content_of(store, old), content_of(store, new)
        if is_test_file(path):
            used |= bool(word.search(after))
        else:
            added |= bool(word.search(after)) and not word.search(before)
            added |= len(definition.findall(after)) > len(definition.findall(before))
            added |= len(parameters(after, word)) > len(parameters(before, word))
    return used and added


def parameters(source: bytes, word: re.Pattern[bytes]) -> list[bytes]:
    return list(filter(word.search, re.findall(rb"\bdef \w+\(([^)]*)", source)))
