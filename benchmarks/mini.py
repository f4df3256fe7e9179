"""Runs mini-swe-agent unattended against a server on loopback, with its default prompts and nothing remote."""

import os
import shlex
import subprocess
from pathlib import Path

QUIET = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "OPENAI_API_KEY": "unused",
}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
REPLACE = (
    "import sys; p, a, b = sys.argv[1:]; s = open(p).read(); assert a in s; open(p, 'w').write(s.replace(a, b, 1))"
)


def shell_command(step: dict) -> str:
    """What an agent with only a shell would run for this step."""
    match step:
        case {"kind": "search"}:
            return shlex.join(["grep", "-rnI", step["pattern"], *step["paths"]])
        case {"kind": "read", "start": start, "end": end}:
            return shlex.join(["sed", "-n", f"{start},{end}p", step["path"]])
        case {"kind": "read"}:
            return shlex.join(["cat", step["path"]])
        case {"kind": "edit"}:
            return shlex.join(["python3", "-c", REPLACE, step["path"], step["old"], step["new"]])
        case {"kind": "run"}:
            return step["command"]
    return SUBMIT


def mini_command(program: Path, task: str, config: str) -> list[str | Path]:
    unattended = ["--model", "openai/scripted", "--task", task, "--yolo", "--exit-immediately"]
    return [program, *unattended, "--config", "mini.yaml", "--config", config]


def run_mini(program: Path, repository: Path, task: str, url: str, home: Path) -> None:
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "MSWEA_GLOBAL_CONFIG_DIR": str(home), "OPENAI_API_BASE": url}
    # Its 30 s limit would cut a test run short on a busy machine.
    command = mini_command(program, task, "environment.timeout=300")
    subprocess.run(
        command, cwd=repository, env=env | QUIET, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
    )
