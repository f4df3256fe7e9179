"""Cost, cache use, latency and waste, summed over tasks."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from coder.insight.activity import Action, actions, charged_failures
from coder.insight.waste import Kind, find_waste
from coder.journal.store import EventRow

Figures = dict[str, Any]  # what `coder stats --json` prints
LISTED_WASTE = 5


def latency(seconds: list[float]) -> Figures | None:
    if not seconds:
        return None
    ordered = sorted(seconds)
    p95 = ordered[math.ceil(0.95 * len(ordered)) - 1]
    return {"total": math.fsum(ordered), "median": statistics.median(ordered), "p95": p95, "max": ordered[-1]}


@dataclass
class Usage:
    tokens: dict[str, int] = field(default_factory=lambda: dict.fromkeys(("input", "cached", "output"), 0))
    prices: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    failed_usd: float = 0  # of requests that were charged for and gave no step

    def add(self, request: Action) -> None:
        for name in self.tokens:
            self.tokens[name] += request.body["reply"]["tokens"][name]
        self.seconds.append(request.seconds)
        if request.body["usd"] is not None:
            self.prices.append(request.body["usd"])

    def figures(self) -> Figures:
        unpriced, known = len(self.seconds) - len(self.prices), math.fsum([*self.prices, self.failed_usd])
        return {
            "steps": len(self.seconds),
            **{f"{name}_tokens": number for name, number in self.tokens.items()},
            "cache_rate": self.tokens["cached"] / self.tokens["input"] if self.tokens["input"] else None,
            "usd": None if unpriced else known,
            "known_usd": known if self.prices or known or not unpriced else None,
            "unpriced_steps": unpriced,
            "seconds": latency(self.seconds),
        }


@dataclass
class ToolUse:
    calls: int = 0
    failed: int = 0
    seconds: list[float] = field(default_factory=list)

    def add(self, call: Action) -> None:
        self.calls += 1
        self.failed += not call.body["outcome"]["ok"]
        if call.seconds:  # a refused call, or a question to the user, is not timed
            self.seconds.append(call.seconds)

    def figures(self) -> Figures:
        return {"calls": self.calls, "failed": self.failed, "seconds": latency(self.seconds)}


def sum_up(histories: Iterable[Sequence[EventRow]]) -> Figures:
    """Oldest first: an event that several tasks share counts for the first."""
    total = Usage()
    models: dict[tuple[str, str], Usage] = defaultdict(Usage)
    tools: dict[str, ToolUse] = defaultdict(ToolUse)
    waste: dict[Kind, Counter[str]] = {kind: Counter() for kind in get_args(Kind)}
    counted: set[Hashable] = set()
    failures: dict[Hashable, float] = {}
    tasks = inherited = 0
    for rows in histories:
        tasks += 1
        wasted = find_waste(rows)
        failures |= charged_failures(rows)
        new = [action for action in actions(rows) if action.identity not in counted]
        counted.update(action.identity for action in new)
        for action in new:
            if action.is_request:
                inherited += action.copied
                total.add(action)
                models[action.body["reply"]["model"], action.body["role"]].add(action)
            else:
                tools[action.body["tool"]].add(action)
                if found := wasted.get(action.row.number):
                    waste[found.kind][found.subject] += 1
    total.failed_usd = math.fsum(failures.values())
    return {
        "tasks": tasks,
        "usage": total.figures(),
        "inherited_steps": inherited,
        "failed_requests_usd": total.failed_usd,
        "models": [{"model": name, "role": role, **use.figures()} for (name, role), use in sorted(models.items())],
        "tools": [{"tool": name, **use.figures()} for name, use in sorted(tools.items())],
        "waste": {
            kind: {"count": subjects.total(), "most": dict(subjects.most_common(LISTED_WASTE))}
            for kind, subjects in waste.items()
        },
    }
