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
PYTEST_HEADING = re.compile(r"^(?:_+ (?:ERROR (?:collecting|at \w+ of) )?(\S.*?) _+|=+ .* =+)$(?<!_ _)", re.MULTILINE)
REPORT_END = re.compile(r"^(?:={20,}|-{20,}\nRan \d|failures:|FAIL$|FAIL\t|ok \d)", re.MULTILINE)
IMPORT_ERROR = re.compile(r"(?:^(?:E +)?| - )(?:ImportError|ModuleNotFoundError)\b|Cannot find module", re.MULTILINE)
UNKNOWN_NAME = re.compile(
    r"""(?<!'NoneType'\ object\ )has\ no\ attribute\ '(\w+)'
      | (?:does\ not\ have\ the\ attribute|unexpected\ keyword\ argument|NameError:\ name)\ '(\w+)'
      | \b(\w+)\)?\ is\ not\ (?:a\ function|a\ constructor|defined)""",
    re.VERBOSE,
)
IMPORT = "import"
REASON_LINES = 12
REASON_CHARACTERS = 800


class Tally(Frozen):
    passed: int
    failed: int
    failures: frozenset[str]
    load_errors: frozenset[str]
    passes: frozenset[str]  # empty where the runner does not name them
    reasons: dict[str, str]  # each problem's assertion or error
    missing: dict[str, str]  # for a test that stopped at an unknown name: that name, or IMPORT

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


def uncoloured(output: str) -> str:
    return ESCAPES.sub("", output).replace("\r\n", "\n")


def captured(match: re.Match[str]) -> str:
    """The group of whichever alternative matched."""
    return match[match.lastindex or 0]


def names(pattern: re.Pattern[str], output: str) -> frozenset[str]:
    return frozenset(map(captured, pattern.finditer(output)))


def pytest_reports(output: str) -> dict[str, str]:
    """The failing line and the error under each heading. Of chained errors the last one ended the test."""
    parts = PYTEST_HEADING.split(output)
    last = (body.rpartition("another exception occurred:")[2].partition("--- Captured ")[0] for body in parts[2::2])
    marked = ("\n".join(re.findall(r"^[>E] .*", body, re.MULTILINE)) for body in last)
    return dict(zip(parts[1::2], marked, strict=True))


def read_reasons(output: str) -> dict[str, str]:
    reports, reasons = pytest_reports(output), {}
    found = sorted([*FAILURES.finditer(output), *LOAD_ERRORS.finditer(output)], key=re.Match.start)
    for match, end in zip(found, [*map(re.Match.start, found[1:]), len(output)], strict=False):
        name = captured(match)
        if match[0].startswith(("FAILED ", "ERROR ")):
            test, bracket, parameters = name.split("::", 1)[-1].partition("[")
            report = reports.get(test.replace("::", ".") + bracket + parameters) or match[0]
        else:
            # The other runners print the report after the name. A traceback ends with what matters.
            report = REPORT_END.split(output[match.end() : end], maxsplit=1)[0].rpartition('\n  File "')[2]
        reasons[name] = "\n".join(report.strip("\n").splitlines()[:REASON_LINES])[:REASON_CHARACTERS]
    return reasons


def missing_name(reason: str) -> str | None:
    if IMPORT_ERROR.search(reason):
        return IMPORT
    return captured(match) if (match := UNKNOWN_NAME.search(reason)) else None


def read_tally(output: str) -> Tally:
    output = uncoloured(output)
    counts = [(word, int(count)) for line in SUMMARIES.findall(output) for count, word in COUNT.findall(line)]
    counts += [(word, int(count)) for word, count in NODE.findall(output)]
    counts += [("pass", len(GO_PACKAGE.findall(output))), ("fail", len(GO_FAILURE.findall(output)))]
    for ran, details in UNITTEST.findall(output):
        others = {word: int(count) for word, count in re.findall(r"(\w[\w ]*)=(\d+)", details)}
        counts.append(("pass", max(0, int(ran) - sum(others.values()))))
        counts.append(("fail", others.get("failures", 0) + others.get("errors", 0)))
    reasons = read_reasons(output)
    return Tally(
        passed=sum(count for word, count in counts if word.startswith("pass")),
        failed=sum(count for word, count in counts if not word.startswith("pass")),
        failures=names(FAILURES, output),
        load_errors=names(LOAD_ERRORS, output),
        passes=names(PASSES, output),
        reasons=reasons,
        missing={test: name for test, reason in reasons.items() if (name := missing_name(reason))},
    )


def after_the_tests(output: str) -> str:
    """What a command printed once its last test run had ended: a linter's report, say."""
    output = uncoloured(output)
    ends = [match.end() for pattern in (SUMMARIES, UNITTEST) for match in pattern.finditer(output)]
    return output[max(ends) :].strip() if ends else ""
