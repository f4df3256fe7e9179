"""The numeric limits and budgets, which a preset, a project and the ceiling all name alike."""

from policies.resolved import Policy
from policies.schema import CeilingTable, PolicyFile

LIMITS = {"sandbox": ("memory", "cpus", "pids"), "budget": ("steps", "tool_calls", "tokens", "minutes", "usd")}


def limit_of(source: Policy | PolicyFile | CeilingTable, table: str, name: str) -> float | None:
    value: float | None = getattr(getattr(source, table), name)
    return value


def show_limit(name: str, value: float) -> str:
    if name == "memory":
        for unit, size in (("g", 2**30), ("m", 2**20)):
            if value % size == 0:
                return f"{int(value) // size}{unit}"
    return str(value).removesuffix(".0")
