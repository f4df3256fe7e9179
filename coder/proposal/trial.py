"""One command on one tree, in a fresh offline sandbox."""

import re
from collections.abc import Callable
from typing import Protocol

from coder.frozen import Frozen
from coder.proposal.draft import MAX_CHANGED_FILES
from coder.proposal.ignores import Ignores
from coder.proposal.tally import Tally, read_tally
from coder.proposal.view import View
from sandbox.session import Sandbox

KEPT_OUTPUT = 6000
MAX_READ = 16 << 20
# Makes pytest name the tests that pass, so that one which stops running is noticed.
PRELUDE = 'set -o pipefail; export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -rpfE"\n'
NAMED_PASS = re.compile(r"^PASSED .*\n", re.MULTILINE)
STAGED_SUMMARY = re.compile(r"\d+ pass|Ran \d+ test|[#ℹ] pass")  # noqa: RUF001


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
    altered: frozenset[str]  # files of the tree that the command itself changed


def run_trial(bench: Bench, tree: str, command: str, seconds: float) -> Trial:
    """A sandbox each, so that no command can prepare the ground for the next."""
    printed = bytearray()

    def keep(_: int, data: bytes) -> None:
        printed.extend(data)
        del printed[:-MAX_READ]

    def enters(folder: str) -> bool:
        return bench.view.has(tree, folder)

    with bench.launch(tree) as sandbox:
        sandbox.scan(enters, 0)
        done = sandbox.run(PRELUDE + command, seconds, keep)
        touched = (path for path in sandbox.scan(enters, MAX_CHANGED_FILES).paths if bench.view.file(tree, path).mode)
        altered = frozenset(path for path in touched if sandbox.export(path)[0] != bench.view.file(tree, path))
    finished = done.stopped in (None, "background")
    output = printed.decode(errors="replace") + ("" if finished else f"\n[stopped at the {done.stopped} limit]")
    # A command that spells out a runner's summary proves nothing by printing it.
    tally = read_tally("" if STAGED_SUMMARY.search(command) else output)
    return Trial(
        passed=finished and done.code == 0 and not tally.failed,
        finished=finished,
        tally=tally,
        output=NAMED_PASS.sub("", output)[-KEPT_OUTPUT:],
        altered=altered,
    )
