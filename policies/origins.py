"""Where each rule of a resolved policy came from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policies.consent import service_settings
from policies.limits import LIMITS, limit_of, show_limit
from policies.resolved import Policy, Rule
from policies.schema import CeilingTable, PolicyFile, RuleTable


class Origin(NamedTuple):
    key: str
    value: str
    source: str  # A preset's name, "project" or "ceiling".


def _service_origins(key: str, wanted: list[str], granted: Sequence[str]) -> list[tuple[str, str, Sequence[str]]]:
    return [(key, "project", granted), (key, "ceiling", [f"not {name}" for name in wanted if name not in granted])]


def origins(policy: Policy, preset: Policy, project: PolicyFile, ceiling: CeilingTable) -> Iterator[Origin]:
    name: str = preset.preset
    chooser = "project" if "extends" in project.model_fields_set else name
    yield Origin("extends", name, chooser if name == project.extends else "ceiling")
    for table, limits in LIMITS.items():
        for limit in limits:
            if (value := limit_of(policy, table, limit)) is not None:
                wanted = limit_of(project, table, limit)
                source = "project" if wanted else name
                is_capped = value != (wanted or limit_of(preset, table, limit))
                yield Origin(f"{table}.{limit}", show_limit(limit, value), "ceiling" if is_capped else source)
    for key, text in (("image", project.sandbox.image), ("dockerfile", project.sandbox.dockerfile)):
        if text:
            yield Origin(f"sandbox.{key}", text, "project")
    for key, values, when_absent, source in (
        ("setup.commands", policy.setup.commands, "(detected)", "project"),
        ("setup.network", policy.setup.network, "(any named host)", "project"),
        ("checks.commands", policy.checks.commands, "(detected)", "project"),
        (
            "paths.writable",
            policy.paths.writable,
            "(all the rest)",
            name if project.paths.writable is None else "project",
        ),
    ):
        if values is None:
            yield Origin(key, when_absent, name)
        else:
            yield from (Origin(key, value, source) for value in values or ["(none)"])
    if policy.paths.writable and policy.paths.bounds[0].writable == ():
        yield Origin("paths.writable", "(none)", "ceiling")
    ceiling_hosts = [] if ceiling.network.allow is None else ceiling.network.allow or ["(none)"]
    lists: list[tuple[str, str, Sequence[str | Rule | RuleTable]]] = [
        ("sandbox.env", "project", [f"{variable}={value}" for variable, value in project.sandbox.env.items()]),
        *((f"services.{key}", "project", service_settings(table)) for key, table in project.services.items()),
        *((f"mcp.{key}", "project", service_settings(table)) for key, table in project.mcp.items()),
        *(
            (f"checks.{key}", "project", [f"{check.command}: {value}"])
            for check in project.checks.commands or ()
            for key, value in check.options.items()
        ),
        ("paths.hidden", name, preset.paths.default_hidden),
        ("paths.hidden", "project", project.paths.hidden),
        ("paths.hidden", "ceiling", ceiling.paths.hidden),
        ("paths.read_only", name, preset.paths.read_only),
        ("paths.read_only", "project", project.paths.read_only),
        ("paths.read_only", "ceiling", ceiling.paths.read_only),
        ("paths.include", "project", project.paths.include),
        ("commands.allow" if preset.commands.scripting else "commands.reading", name, preset.commands.reading),
        ("commands.allow", name, preset.commands.allow),
        ("commands.allow", "project", project.commands.allow),
        ("commands.ask", name, preset.commands.ask),
        ("commands.ask", "project", project.commands.ask),
        ("commands.ask", "ceiling", ceiling.commands.ask),
        ("commands.deny", name, preset.commands.deny),
        ("commands.deny", "project", project.commands.deny),
        ("commands.deny", "ceiling", ceiling.commands.deny),
        ("network.allow", "project", project.network.allow),
        ("network.grantable", "ceiling", ceiling_hosts),
        *_service_origins("setup.services", project.setup.services, policy.setup.services),
        *_service_origins("network.services", project.network.services, policy.network.services),
    ]
    for key, source, entries in lists:
        yield from (Origin(key, entry if isinstance(entry, str) else entry.prefix, source) for entry in entries)
