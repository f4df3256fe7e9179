"""Finds, from the diff alone, tests that a change removes or switches off."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

from coder.proposal.hunks import content_of
from coder.proposal.objects import Change, ObjectStore

TEST_PATH = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|testdata)/|(^|/)(test_[^/]*|tests?|conftest)\.py$|[._](test|spec)\.\w+$"
)
DEFINITION = re.compile(
    rb"""^[ \t]*(?:async\ )?def\ (test\w*)
       | ^func\ (Test\w*)
       | \#\[(?:\w+::)?test\b[^\n]*\s+(?:\#\[[^\n]*\s+){0,5}(?:pub\ )?(?:async\ )?fn\ (\w+)
       | ^[ \t]*(?:it|test)(?:\.\w+)?\(\s*["'`]([^\n"'`]*)""",
    re.MULTILINE | re.VERBOSE,
)
SWITCHED_OFF = re.compile(
    rb"""\bmark\.(?:skip|xfail)|\bpytest\.(?:skip|xfail|importorskip)\b|@(?:unittest\.)?(?:skip|expectedFailure)
       | \bskipTest\b|\bSkipTest\b|\bcollect_ignore|__test__\ *=\ *False|--deselect|--ignore[=\ -]
       | \#\[ignore|\bt\.Skip|\b(?:it|test|describe)\.(?:skip|todo|only)\b|\bx(?:it|describe)\(""",
    re.VERBOSE,
)
TEST_SETTINGS = re.compile(r"(^|/)(pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml)$|\.rs$")


def is_test_file(path: str) -> bool:
    return bool(TEST_PATH.search(path))


def name_in(definition: re.Match[bytes]) -> str:
    return definition[definition.lastindex or 0].decode(errors="replace")


def switches_in(source: bytes) -> Counter[str]:
    """By the test that each belongs to, so that lifting one skip cannot hide adding another."""
    tests = list(DEFINITION.finditer(source))
    ends = [test.end() for test in tests]
    owners: Counter[str] = Counter()
    for switch in SWITCHED_OFF.finditer(source):
        line = source[source.rfind(b"\n", 0, switch.start()) + 1 : switch.end()].lstrip()
        index = bisect_right(ends, switch.start()) - (not line.startswith((b"@", b"#[", b"it", b"test")))
        owners[name_in(tests[index]) if 0 <= index < len(tests) else ""] += 1
    return owners


def lost_tests(store: ObjectStore, changes: Iterable[Change]) -> list[str]:
    """One line for each finding. A test that only moved to another test file is not lost."""

    def tests_in(source: bytes) -> Counter[str]:
        return Counter(map(name_in, DEFINITION.finditer(source)))

    findings = []
    switches: dict[str, int] = {}
    removed: list[tuple[str, str]] = []
    added: Counter[str] = Counter()
    for path, old, new in changes:
        if not is_test_file(path) and not TEST_SETTINGS.search(path):
            continue
        before, after = content_of(store, old), content_of(store, new)
        removed += [(path, name) for name in (tests_in(before) - tests_in(after)).elements()]
        if is_collected(path):
            added += tests_in(after) - tests_in(before)
        was, now = switches_in(before), switches_in(after)
        switches[path] = now.total() - was.total()
        # A new test that lands between an old one and a module-level skip changes that skip's owner, and no more.
        newly_skipped = (now - was).keys() & tests_in(before).keys()
        if (switches[path] > 0 or newly_skipped) and (old is not None or path.endswith("conftest.py")):
            findings.append(f"{path} now skips or deselects a test")
    if removed and not findings and sum(switches.values()) > 0:
        findings.append(f"{max(switches, key=switches.__getitem__)} skips a test, and tests were moved")
    for path, name in removed:
        added[name] -= 1
        if added[name] < 0:
            findings.append(f"{name} was removed from {path}")
    return findings


def is_collected(path: str) -> bool:
    """Whether a runner would pick the file up by its name."""
    return bool(re.search(r"(^|/)test[^/]*\.py$|[._](test|spec)\.\w+$|\.(rs|[cm]?[jt]sx?)$", path))
