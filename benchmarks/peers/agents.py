"""How each agent is installed, launched and told to run a command."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.cache import CACHE, CODER, CODER_VENV, coder_environment, install, once, plain_environment
from benchmarks.instant_model import Protocol, Step, chat, streamed_chat, streamed_responses
from benchmarks.mini import QUIET, SUBMIT, mini_command
from tests.support.model_server import call, finish, run

CODEX_VERSION, MINI_VERSION = "0.173.0", "2.4.6"
CODEX_VENV, MINI_VENV = CACHE / f"codex-{CODEX_VERSION}", CACHE / f"mini-{MINI_VERSION}"
CODEX_SETTINGS = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features = {{ daemon_updates = false, plugins = false }}  # it updates its list of plugins at each start

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


class Agent(NamedTuple):
    name: str
    venv: Path
    command: Callable[[str], list[str | Path]]  # from the task's text
    env: dict[str, str]
    protocol: Protocol
    shell: Callable[[str], Step]
    last_step: Step


def install_peers() -> None:
    once(CODEX_VENV.name, lambda folder: install(folder, f"openai-codex-cli-bin=={CODEX_VERSION}"))
    once(MINI_VENV.name, lambda folder: install(folder, f"mini-swe-agent=={MINI_VERSION}"))


def _at_home(home: Path) -> dict[str, str]:
    home.mkdir(exist_ok=True)
    return plain_environment() | {"HOME": str(home)}


def coder(scratch: Path, url: str) -> Agent:
    def command(task: str) -> list[str | Path]:
        return [CODER, "fix", "--message", task, "--draft", "--json"]

    return Agent("coder", CODER_VENV, command, coder_environment(scratch / "coder", url), streamed_chat, run, finish())


def codex(scratch: Path, url: str) -> Agent:
    home = scratch / "codex"
    env = _at_home(home) | {"CODEX_HOME": str(home), "OPENAI_API_KEY": "unused"}
    (home / "config.toml").write_text(CODEX_SETTINGS.format(url=url))
    program = next(CODEX_VENV.glob("lib/*/site-packages/codex_cli_bin/bin/codex"))

    def command(task: str) -> list[str | Path]:
        return [program, "exec", "--strict-config", "--sandbox", "workspace-write", "--model", "gpt-5.5", task]

    return Agent(
        "Codex", CODEX_VENV, command, env, streamed_responses, lambda line: call("exec_command", cmd=line), "Done."
    )


def mini(scratch: Path, url: str, repository: Path, image: str) -> Agent:
    home = scratch / "mini"
    env = _at_home(home) | QUIET | {"MSWEA_GLOBAL_CONFIG_DIR": str(home), "OPENAI_API_BASE": url}
    # Its container ignores SIGTERM, and would outlast each run by ten seconds.
    run_args = ["--rm", "--stop-timeout=0", "--network=none", f"--volume={repository}:/repository"]
    sandbox = {"environment_class": "docker", "image": image, "cwd": "/repository", "run_args": run_args}
    (home / "docker.yaml").write_text(json.dumps({"environment": sandbox}))
    command = partial(mini_command, MINI_VENV / "bin/mini", config=str(home / "docker.yaml"))
    return Agent(
        "mini", MINI_VENV, command, env, chat, lambda line: call("bash", command=line), call("bash", command=SUBMIT)
    )
