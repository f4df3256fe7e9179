"""What to say when set-up fails: the cause first, then the end of the log, and last what to do."""

import re

from coder.workspace.context import SandboxContext
from coder.workspace.project import POLICY_FILE
from coder.workspace.setup.plan import SetupPlan
from sandbox.setup_commands import SetupFailed
from sandbox.toolchain import ToolsUnavailable

LOG_LINES = 20
LINE_WIDTH = 200
KILLED = 137
# Likeliest first. Installers end with a general complaint, so the lines that name something come before those.
CAUSES = (
    r"fatal error:|command not found|: not found$|not found in \$PATH",
    r"No matching distribution|Unable to locate package|Hash mismatch",
    r"\bBecause |(^|│ )\w*(Error|Exception): |Could NOT find|No candidates were found",
    r"(?i)^\W*(error\b|fatal\b|E: |npm (ERR!|error) (?!code)|×|CMake Error|configure: error)",  # noqa: RUF001
)
REPAIR = "Run `coder setup --repair` to have the model work out a set-up"


def explain(failure: SetupFailed | ToolsUnavailable, plan: SetupPlan, context: SandboxContext) -> str:
    lines = [clipped(line) for line in failure.log.splitlines() if line.strip()]
    refusals = [seen for seen in context.setup_attempts if seen.verdict != "allow"]
    # A client knows only that its proxy said no.
    blamed = [seen for seen in refusals if seen.subject.rpartition(":")[0] in "\n".join(lines[-LOG_LINES:])]
    if len(refusals) == len(context.setup_attempts):  # it reached nothing, whatever the client makes of that
        blamed = blamed or refusals
    cause = (
        f"{blamed[-1].subject} could not be reached: {blamed[-1].reason}" if blamed else likeliest_cause(failure.log)
    )
    if isinstance(failure, ToolsUnavailable):
        head = [str(failure), cause]
        step = (
            f"set [setup] tools to a version that can be had, or [sandbox] image to one that has it, in {POLICY_FILE}"
        )
        if failure.is_download:
            step = "check that set-up can reach PyPI and conda-forge, or your mirrors of them in pip.conf and .condarc"
    else:
        head = [f"Set-up failed: {cause}" if cause else "", str(failure)]
        step = next_step(failure, plan, is_detected=context.policy.setup.commands is None)
    log = "\n".join(f"  {line}" for line in lines[-LOG_LINES:] if lines != [cause])
    return "\n\n".join(filter(None, ["\n".join(filter(None, head)), log, f"{REPAIR}, or {step}."]))


def next_step(failure: SetupFailed, plan: SetupPlan, *, is_detected: bool) -> str:
    if failure.result.code == KILLED and not failure.result.stopped:
        return f"raise [sandbox] memory in {POLICY_FILE}, as the command was killed"
    if is_detected:
        return f"write your own [setup] table in {POLICY_FILE}; `coder init` writes the detected one as a start"
    return (
        f"change {'that line of [setup] commands' if failure.command in plan.commands else '[setup]'} in {POLICY_FILE}"
    )


def likeliest_cause(log: str) -> str:
    recent = [clipped(line.strip()) for line in log.splitlines() if line.strip()][-100:]
    return next((line for pattern in CAUSES for line in recent if re.search(pattern, line)), "".join(recent[-1:]))


def clipped(line: str) -> str:
    return line if len(line) <= LINE_WIDTH else f"{line[: LINE_WIDTH - 4]} ..."
