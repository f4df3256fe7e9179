"""One command on one tree, in a fresh offline sandbox."""

import re
import shlex
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from typing import Protocol

from coder.frozen import Frozen
from coder.proposal.draft import MAX_CHANGED_FILES
from coder.proposal.ignores import Ignores
from coder.proposal.tally import Tally, after_the_tests, read_tally
from coder.proposal.view import View
from sandbox.session import Sandbox

KEPT_OUTPUT = 6000
MAX_READ = 16 << 20
MAX_SELECTED = 200
# Makes pytest name the tests that pass, so that one which stops running is noticed.
PRELUDE = 'set -o pipefail; export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -rpfE"\n'
NAMED_PASS = re.compile(r"^PASSED .*\n", re.MULTILINE)
STAGED_SUMMARY = re.compile(r"\d+ pass|Ran \d+ test|[#ℹ] pass")  # noqa: RUF001
ENDS_IN_UNITTEST = re.compile(r"(?:-m unittest|manage\.py test)(?: [\w ./=-]*)?\Z")


class Bench(Protocol):
    view: View
    ignores: Ignores

    @property
    def launch(self) -> Callable[[str], Sandbox]: ...


class Trial(Frozen):
    passed: bool
    finished: bool
    tally: Tally
    output: str
    complaints: Counter[int]
    later_complaints: Counter[int]  # those after the tests
    altered: frozenset[str]  # files of the tree that the command itself changed


def complaints(output: str) -> Counter[int]:
    """A checksum of each line, without its line numbers and times."""
    return Counter(zlib.crc32(re.sub(r"\d+", "", line).strip().encode()) for line in output.splitlines())


def narrowed(command: str, tests: Collection[str]) -> str:
    """The command for these tests and their namesakes alone. It stays whole where the runner has no known way."""

    def functions(pattern: str) -> list[str]:
        found = [re.fullmatch(pattern, test) for test in tests]
        return sorted({match[1] for match in found if match}) if all(found) and len(found) <= MAX_SELECTED else []

    if names := functions(r"\S+\.py::(?:\w+::)*(\w+)(?:\[.*)?"):
        return f"PYTEST_ADDOPTS+={shlex.quote(' -k ' + shlex.quote(' or '.join(names)))}\n{command}"
    if ENDS_IN_UNITTEST.search(command) and (names := functions(r"(test\w*) \(.*")):
        return command + "".join(f" -k {name}" for name in names)
    if "go test" in command and (names := functions(r"(Test\w*)(?:/.*)?")):
        return f"export GOFLAGS+=' -run=^({'|'.join(names)})$'\n{command}"
    return command


def run_trial(sandbox: Sandbox, view: View, tree: str, command: str, seconds: float) -> Trial:
    """The sandbox is used up, so that no command can prepare the ground for the next."""
    printed = bytearray()

    def keep(_: int, data: bytes) -> None:
        printed.extend(data)
        del printed[:-MAX_READ]

    def enters(folder: str) -> bool:
        return view.has(tree, folder)

    with sandbox:
        sandbox.scan(enters, 0)
        done = sandbox.run(PRELUDE + command, seconds, keep)
        touched = (path for path in sandbox.scan(enters, MAX_CHANGED_FILES).paths if view.file(tree, path).mode)
        altered = frozenset(path for path in touched if sandbox.export(path)[0] != view.file(tree, path))
    finished = done.stopped in (None, "background")
    output = printed.decode(errors="replace") + ("" if finished else f"\n[stopped at the {done.stopped} limit]")
    # A command that spells out a runner's summary proves nothing by printing it.
    tally = read_tally("" if STAGED_SUMMARY.search(command) else output)
    passed = finished and done.code == 0 and not tally.failed
    output = NAMED_PASS.sub("", output)
    return Trial(
        passed=passed,
        finished=finished,
        tally=tally,
        output=output[-KEPT_OUTPUT:],
        complaints=Counter() if passed else complaints(output),
        later_complaints=complaints(after_the_tests(output)),
        altered=altered,
    )
