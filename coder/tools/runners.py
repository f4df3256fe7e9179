"""A test runner's output without what passed. A line that is not known to be noise stays."""

import re
from collections import defaultdict
from collections.abc import Callable

from coder.proposal.tally import NODE, SUMMARIES, UNITTEST, Tally, read_tally
from coder.tools.symbols import fitting

WORTH_CUTTING = 300
WHOLE_CHARACTERS = 6000
OPENING_CHARACTERS = 2500
ENDING_CHARACTERS = 600
FAILURE_CHARACTERS = 12_000

NOISE = re.compile(
    r"""^(?:
      # pytest
      [^\s:]+::.*\ (?:PASSED|SKIPPED|XFAIL)(?:\ \(.*\))?(?:\ +\[\ *\d+%\])? | PASSED\ \S+::.*
    | \[gw\d+\]\ \[\ *\d+%\]\ (?:PASSED|SKIPPED|XFAIL)\ .* | [^\s:]+\.py::\S+\ ?(?=\n+(?:\[gw|\S+\.py::))
    | (?:\S+\ )?[.sxXFE]+\ *\[\ *\d+%\] | [.sxFE]{20,}
    | (?:cachedir|rootdir|configfile|plugins|testpaths):\ .* | platform\ \w+\ --\ Python\ .* | --\ Docs:\ https:.*
      # unittest, with a docstring on a line of its own
    | \ *\w+\ \([\w.]+\)(?:.*|\n(?!\w+\ \([\w.]+\)).*)\ \.\.\.\ (?:ok|skipped\ .*|expected\ failure)
      # Django
    | Importing\ application\ \w+ | (?:Creating|Cloning|Destroying|Using\ existing)\ test\ database\ for\ .*
    | Operations\ to\ perform: | Synchronizing\ apps\ without\ migrations: | Running\ migrations:
    | \ +(?:Synchronize\ unmigrated\ apps:|Apply\ all\ migrations:|Creating\ table|Running\ deferred\ SQL).*
    | \ +Applying\ \S+\.\.\.\ OK | Skipping\ setup\ of\ unused\ database.* | System\ check\ identified\ no\ issues.*
      # cargo, nextest
    | test\ .*\ \.\.\.\ (?:ok|ignored.*) | \ +(?:PASS|SKIP)\ \[.* | \ +(?:Compiling|Downloaded)\ \S+\ v\d.*
    | running\ 0\ tests\n+test\ result:\ ok.* | \ +\d+:\ .*\n\ +at\ /rustc/\S+
      # go
    | ===\ (?:RUN|PAUSE|CONT|NAME)\ .* | \ *---\ (?:PASS|SKIP):\ .* | PASS | \?\s+\S+\s+\[no\ test\ files\]
      # jest, vitest, mocha, node
    | \ ?PASS\ +\S+(?:\ \(.*\))? | \ *[✓✔√○↓]\ .* | \ *\#\ Subtest:\ .* | \ *1\.\.\d+
    | (?P<indent>\ *)ok\ \d+\ .*(?:\n(?P=indent)\ \ ---(?:\n(?P=indent)\ \ \w.*)*\n(?P=indent)\ \ \.\.\.)?
    | \ +File\ "<frozen\ importlib.* | \ +(?:at\ )?(?:\S+\ ){0,4}\(?(?:node:[\w/]+|\S*node_modules/\S+):\d+:\d+\)?
    )(?:\n|\Z)""",
    re.MULTILINE | re.VERBOSE,
)
RULES = re.compile(r"([=_⎯-])\1{20,}|(?:_ ){20,}")
# What the list of failures says again.
VERDICTS = re.compile(
    r"^(?:.* (?:FAILED|ERROR) +\[ *\d+%\]|\[gw\d+\] .*|(?:\w+ \([\w.]+\)\n)?.* \.\.\. (?:FAIL|FAILED|ERROR))\n",
    re.MULTILINE,
)
UNITTEST_NAME = re.compile(r"^(\w+) \(([\w.]+\.\1)\)")
FILLER = re.compile(r"E?[\s^~]*|E +(?:Use -v+ to|\.\.\.Full output truncated|Full diff:).*")
GO_LOG = re.compile(r"^=== (?:RUN|CONT|NAME) +(\S+)\n((?: {4,}(?!---| ).*\n(?: {5,}.*\n)*)+)", re.MULTILINE)


def without_noise(output: str, clip: Callable[[str], str]) -> str:
    """The same text unless a runner's totals are in it."""
    tally = read_tally(output)
    if not (tally.passed or tally.failed or tally.problems):
        return output
    text = re.sub(r"\n{3,}", "\n\n", NOISE.sub("", output)).strip("\n")
    text = RULES.sub(lambda rule: rule[0][:3], text)
    if len(text) > WHOLE_CHARACTERS and tally.problems:
        text = min(text, _digest(text, output, tally), key=len)
    else:
        text = clip(text)
    return text if len(output) - len(text) > WORTH_CUTTING else output


def _digest(text: str, output: str, tally: Tally) -> str:
    """The opening, which has a whole traceback, then each failure's assertion, then the totals and the ending."""
    # With -v, go prints a test's messages before its verdict.
    reasons = tally.reasons | {name: log.rstrip() for name, log in GO_LOG.findall(output) if name in tally.reasons}
    lines = VERDICTS.sub("", text).split("\n")
    ending = fitting(lines[::-1], ENDING_CHARACTERS)[::-1]
    totals = [match[0] for pattern in (SUMMARIES, UNITTEST, NODE) for match in pattern.finditer(text)]
    earlier = [total for total in totals if total.split("\n")[-1] not in ending]
    opening = fitting(lines, OPENING_CHARACTERS)
    return "\n".join(
        [
            *opening,
            "[Cut. The failures:]",
            *_failures(reasons),
            "[The end:]",
            *fitting(earlier, OPENING_CHARACTERS),
            *ending,
        ]
    )


def _failures(reasons: dict[str, str]) -> list[str]:
    """Tests that fail alike share one report. When room runs out, the reports go before the names do."""
    alike = defaultdict(list)
    for name, reason in reasons.items():
        lines = (
            re.sub(r"^([>E]) +", r"\1 ", line.strip()) for line in reason.split("\n") if not FILLER.fullmatch(line)
        )
        alike["\n ".join(lines)].append(UNITTEST_NAME.sub(r"\2", name))
    reports = fitting([f"FAILED {', '.join(names)}\n {reason}" for reason, names in alike.items()], FAILURE_CHARACTERS)
    if rest := [name for names in list(alike.values())[len(reports) :] for name in names]:
        names = fitting(rest, FAILURE_CHARACTERS)
        unnamed = f", and {len(rest) - len(names)} more" * (names != rest)
        reports.append(f"FAILED too, with their reports cut: {', '.join(names)}{unnamed}")
    return reports
