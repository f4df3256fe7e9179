"""Many reports in one repository, and a model that keeps a script for each."""

import json
import re
from collections import defaultdict


class Backlog:
    def __init__(self, project, model, scripts, header=""):
        """`scripts` maps each issue's number to its steps."""
        self.scripts = {number: list(steps) for number, steps in scripts.items()}
        self.requests = defaultdict(list)
        self.names = [f"ISSUE-{number}" for number in scripts]
        project.commit({f"issues/ISSUE-{number}.md": f"{header}# Fault number {number}.\n" for number in scripts})
        model.script(*[self._answer] * 2000)

    def _answer(self, request):
        number = int(re.search(r"Fault number (\d+)\.", request["messages"][1]["content"])[1])
        self.requests[number].append(request)
        step = self.scripts[number].pop(0)
        return step(request) if callable(step) else step


def results(output):
    """By issue. Each must have exactly one line."""
    lines = [json.loads(line) for line in output.splitlines()]
    assert len({line["issue"] for line in lines}) == len(lines)
    return {line["issue"]: line for line in lines}
