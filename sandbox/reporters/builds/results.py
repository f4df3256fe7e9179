"""Reads what the build systems' test runners write."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..report import Outcome

OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("PASS", "OK", "Passed"), "passed"),
    **dict.fromkeys(("SKIP", "XFAIL", "EXPECTEDFAIL", "IGNORED", "NotExecuted", "Inconclusive"), "skipped"),
}


class Case(NamedTuple):
    suite: str
    name: str
    outcome: Outcome
    text: str = ""


def case(suite: str, name: str, word: str, text: str) -> Case:
    """Any word that is not known to be good is a failure."""
    outcome = OUTCOMES.get(word, "failed")
    return Case(suite, name, outcome, text.strip() if outcome == "failed" else "")


@dataclass
class Results:
    cases: list[Case] = field(default_factory=list)
    stopped: str = ""  # why some tests were never reached
    build_failure: str = ""
    by_exit_code: bool = False  # the tests have no names

    @property
    def has_failure(self) -> bool:
        return bool(self.stopped) or any(one.outcome == "failed" for one in self.cases)

    @property
    def tally(self) -> str:
        return ", ".join(f"{count} {word}" for word, count in Counter(one.outcome for one in self.cases).items())

    def read(self, cases: Iterator[Case]) -> None:
        try:
            self.cases.extend(cases)
        except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
            self.stopped = f"its report cannot be read: {error}"


def junit(file: Path) -> Iterator[Case]:
    for test in ElementTree.parse(file).iter("testcase"):
        problems = [child for child in test if child.tag in ("failure", "error")]
        word = "FAIL" if problems else "PASS" if test.find("skipped") is None else "SKIP"
        text = "\n".join(child.text or child.get("message", "") for child in problems)
        yield case(test.get("classname", ""), test.get("name", ""), word, text)


def ctest(file: Path) -> Iterator[Case]:
    """Its JUnit also calls a test skipped whose program is missing, or whose fixture failed."""
    for test in ElementTree.parse(file).iter("testcase"):
        reason = "".join(child.get("message", "") for child in test)
        is_skipped = test.get("status") == "disabled" or reason.startswith("SKIP_")
        word = "PASS" if test.get("status") == "run" else "SKIP" if is_skipped else "FAIL"
        yield case("", test.get("name", ""), word, f"{reason}\n{test.findtext('system-out', '')}")


def meson(file: Path) -> Iterator[Case]:
    for test in map(json.loads, file.read_text().splitlines()):
        text = "\n".join(test.get(key) or "" for key in ("result", "stdout", "stderr"))
        yield case("", test["name"], test["result"], text)


def automake(file: Path, root: Path) -> Iterator[Case]:
    """A .trs file has one result, or one with a name for each test of a TAP program."""
    log = file.with_suffix(".log")
    program = str(file.relative_to(root).with_suffix(""))
    for word, name in re.findall(r"(?m)^:test-result: *(\w+) *(.*)", file.read_text(errors="replace")):
        text = log.read_text(errors="replace") if word not in OUTCOMES and log.exists() else ""
        yield case(program, name, word, text) if name else case("", program, word, text)


def trx(file: Path, project: str = "") -> Iterator[Case]:
    """Its order changes from run to run, and order is all that tells apart tests of one name. So they are sorted."""
    run = ElementTree.parse(file)
    methods = {
        test.get("id"): method.attrib
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    found = []
    for test in run.iterfind("{*}Results//{*}UnitTestResult"):  # rows of data may be inside their test's result
        method = methods.get(test.get("testId"), {})
        kind = method.get("className", "")
        text = "\n".join(part.text or "" for part in test.iterfind("{*}Output/{*}ErrorInfo/*"))
        name = test.get("testName", "").removeprefix(f"{kind}.")
        place = (kind, name, method.get("name", ""), test.get("testId", ""), test.get("startTime", ""))
        suite = "::".join(filter(None, (project, kind.removeprefix(f"{project}."))))
        found.append((place, case(suite, name, test.get("outcome", ""), text)))
    yield from (one for _, one in sorted(found))


def printed_tap(output: str) -> Iterator[Case]:
    """Nothing, unless there is a plan for every test. Several programs may each print one."""
    tests = re.findall(r"(?m)^(not )?ok\b *\d* *-? *([^#\n]*)(.*)\n?((?:[# \t].*\n?)*)", output)
    if len(tests) == sum(map(int, re.findall(r"(?m)^1\.\.(\d+)", output))):
        for negation, name, directive, details in tests:
            word = "SKIP" if re.match(r"(?i)# *(skip|todo)", directive) else "FAIL" if negation else "PASS"
            yield case("", name.strip(), word, details)
