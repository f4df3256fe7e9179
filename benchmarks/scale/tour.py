"""One pass through every tool and command, in one repository."""

import json
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks.cache import CODE_REPORT, CODER, PLAIN_REPORT, coder_environment
from benchmarks.instant_model import Exchange, InstantModel, Step, step_seconds, streamed_chat
from benchmarks.processes import Ended, timed, wait_for_orphans
from benchmarks.scale.script import FINISH, TOOLS, ordinary_steps
from benchmarks.scale.trees import restore
from tests.support.model_server import finish

ENDS = 20  # steps at each end of the task
UNATTENDED = ("--draft", "--json", "--max-steps", "1000", "--max-tool-calls", "1000")
PLAIN_COMMANDS = ("--help", "list", "stats --all", "policy show", "policy check -- ls", "trust --yes", "run -- true")
TASK_COMMANDS = ("diff", "log", "log --json", "stats", "report", "review", "rewind", "replay")


class Tour:
    def __init__(self, repository: Path, folder: Path, model: InstantModel, steps: int) -> None:
        self.home = folder / "home"
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._repository, self._folder, self._model, self._steps = repository, folder, model, steps
        folder.mkdir()
        restore(repository)
        self._coder("trust", "--yes")
        self._coder("run", "--", "true")  # builds the environment

    def go(self) -> None:
        task = self._tools()
        for command in (*PLAIN_COMMANDS, "doctor", "gc --dry-run"):
            self._time(command, *command.split())
        for command in TASK_COMMANDS:
            self._time(command, *command.split(), task["task"])
        self._endings(task["task"], task["digest"])
        self._starts()

    def _tools(self) -> dict:
        ordinary = ordinary_steps(self._repository, self._steps - len(TOOLS) - 1)
        ended, exchanges = self._play([*ordinary, *TOOLS.values(), FINISH], "fix", "--message", PLAIN_REPORT)
        task = json.loads(ended.output)
        events = map(json.loads, self._coder("log", "--json", task["task"]).output.splitlines())
        failed = [event["outcome"] for event in events if event["kind"] == "tool_call" and not event["outcome"]["ok"]]
        if failed or not task["verified"]:
            raise SystemExit(f"The scripted task went wrong, so its times mean nothing: {failed[:1] or task}")
        times = step_seconds(exchanges)
        times, tool_times = times[: len(ordinary)], times[len(ordinary) :]
        self.seconds["step, early in the task"].append(statistics.mean(times[1 : ENDS + 1]))
        self.seconds["step, late in the task"].append(statistics.mean(times[-ENDS:]))
        for name, seconds in zip(TOOLS, tool_times, strict=True):
            self.seconds[f"tool {name}"].append(seconds)
        self.seconds["tool finish, to exit"].append(ended.exited - exchanges[-1].replied)
        return task

    def _endings(self, task: str, digest: str) -> None:
        ended, _ = self._play([FINISH], "resume", task, "--message", "Check it again.", first_number=self._steps)
        self.seconds["resume, then finish"].append(ended.seconds)
        parcel, elsewhere = str(self._folder / "task.coder-task"), self._folder / "elsewhere"
        self._time("export", "export", task, "--output", parcel)
        shutil.rmtree(elsewhere, ignore_errors=True)
        self._coder("trust", "--yes", home=elsewhere)
        self._time("import, to a new home", "import", parcel, home=elsewhere)
        self._time("rewind --to", "rewind", task, "--to", str(self._steps // 10))
        self._time("discard", "discard")  # the fork, which is now the latest
        self._time("approve", "approve", task, "--digest", digest)
        restore(self._repository)
        self._time("approve --apply", "approve", task, "--digest", digest, "--apply")
        restore(self._repository)

    def _starts(self) -> None:
        """Each is a whole task that changes nothing."""
        for label, report in (("fix", PLAIN_REPORT), ("fix, report names code", CODE_REPORT)):
            self.seconds[label].append(self._play([finish()], "fix", "--message", report)[0].seconds)
        (self._repository / "sums/calc.py").write_text("def add(a, b):\n    return b - a\n")
        ended, _ = self._play([finish()], "fix", "--message", PLAIN_REPORT, "--include-uncommitted")
        self.seconds["fix --include-uncommitted"].append(ended.seconds)
        restore(self._repository)

    def _play(self, steps: list[Step], *arguments: str, first_number: int = 0) -> tuple[Ended, list[Exchange]]:
        exchanges = self._model.script(streamed_chat, steps, first_number)
        ended = self._coder(*arguments, *UNATTENDED)
        if len(exchanges) != len(steps):
            raise SystemExit(f"`coder {arguments[0]}` made {len(exchanges)} requests for {len(steps)} steps.")
        return ended, exchanges

    def _time(self, label: str, *arguments: str, home: Path | None = None) -> None:
        self.seconds[label].append(self._coder(*arguments, home=home).seconds)

    def _coder(self, *arguments: str, home: Path | None = None) -> Ended:
        ended = timed([CODER, *arguments], self._repository, coder_environment(home or self.home, self._model.url))
        wait_for_orphans()
        return ended
