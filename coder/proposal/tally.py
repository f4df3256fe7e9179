"""Reads what a test runner printed: how many tests ran, and which failed."""

import re
from collections import Counter

from coder.frozen import Frozen

ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

# A summary line of each runner. Its counts are read by COUNT.
SUMMARIES = re.compile(
    r"""^(?:
      =*\ ?\d+\ (?:passed|failed|errors?|skipped|deselected|xfailed|xpassed|warnings?)\b.*\ in\ [\d.]+\ ?s.*  # pytest
    | test\ result:\ .*                    # cargo test
    | \ *Summary\ \[.*\ tests?\ run:.*     # nextest
    | \ *Tests:?\ +\d+\ .*                 # jest, vitest
    | \ *\d+\ (?:passing|failing)\b.*      # mocha
    )$""",
    re.MULTILINE | re.VERBOSE,
)
COUNT = re.compile(r"(\d+) (passed|passing|failed|failing|errors?)\b")
UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\n+(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?", re.MULTILINE)
NODE = re.compile(r"^[#ℹ] (pass|fail) (\d+)$", re.MULTILINE)  # noqa: RUF001
GO_PACKAGE = re.compile(r"^ok[ \t]+\S+\t(?:[\d.]+s|\(cached\))(?!.*no tests to run)", re.MULTILINE)
GO_FAILURE = re.compile(r"^--- FAIL: ", re.MULTILINE)

# A test that ran and failed.
FAILURES = re.compile(
    r"""^(?:
      FAILED\ (\S+::.+?)(?:\ -\ .*)?                         # pytest
    | (?:FAIL|ERROR):\ (\S+\ \((?!unittest\.loader).*)       # unittest
    | test\ (\S+)\ \.\.\.\ FAILED                            # cargo test
    | ----\ (.+)\ stdout\ ----                               # cargo test -q
    | \ *---\ FAIL:\ (\S+).*                                 # go test
    | \ *not\ ok\ \d+\ -\ (.+)                               # TAP, node --test
    | \ *●\ (?!Test\ suite\ failed|Console)(.+)              # jest
    | \ *FAIL\ +(\S+\ >\ .+)                                 # vitest
    )$""",
    re.MULTILINE | re.VERBOSE,
)
PASSES = re.compile(r"^(?:PASSED (\S+::.+)|test (\S+) \.\.\. ok)$", re.MULTILINE)  # pytest -rp, cargo test
# A file of tests that could not even be loaded, or a test that could not start.
LOAD_ERRORS = re.compile(r"^(?:ERROR (\S+)(?: - .*)?|ERROR: (\S+) \(unittest\.loader.*)$", re.MULTILINE)
MISSING_NAME = re.compile(r"^(?:E +)?(?:ImportError|ModuleNotFoundError)\b", re.MULTILINE)


class Tally(Frozen):
    passed: int
    failed: int
    failures: frozenset[str]
    load_errors: frozenset[str]
    import_errors: int
    passes: frozenset[str]  # empty where the runner does not name them

    @property
    def ran(self) -> int:
        return self.passed + self.failed - len(self.load_errors)

    @property
    def problems(self) -> frozenset[str]:
        return self.failures | self.load_errors

    def test_names(self) -> Counter[str]:
        """Without file and parameters, so that a test which moved is still the same one."""
        tests = {name.partition("[")[0] for name in self.passes | self.failures}
        return Counter(name.rpartition("::")[2] for name in tests)


def names(pattern: re.Pattern[str], output: str) -> frozenset[str]:
    return frozenset(match[match.lastindex or 0] for match in pattern.finditer(output))


def read_tally(output: str) -> Tally:
    output = ESCAPES.sub("", output).replace("\r\n", "\n")
    counts = [(word, int(count)) for line in SUMMARIES.findall(output) for count, word in COUNT.findall(line)]
    counts += [(word, int(count)) for word, count in NODE.findall(output)]
    counts += [("pass", len(GO_PACKAGE.findall(output))), ("fail", len(GO_FAILURE.findall(output)))]
    for ran, details in UNITTEST.findall(output):
        others = {word: int(count) for word, count in re.findall(r"(\w[\w ]*)=(\d+)", details)}
        counts.append(("pass", max(0, int(ran) - sum(others.values()))))
        counts.append(("fail", others.get("failures", 0) + others.get("errors", 0)))
    return Tally(
        passed=sum(count for word, count in counts if word.startswith("pass")),
        failed=sum(count for word, count in counts if not word.startswith("pass")),
        failures=names(FAILURES, output),
        load_errors=names(LOAD_ERRORS, output),
        passes=names(PASSES, output),
        import_errors=len(MISSING_NAME.findall(output)),
    )
