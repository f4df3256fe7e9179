"""Saving a grant to a policy file without disturbing the rest of it."""

from collections.abc import MutableMapping, Sequence
from typing import Any, Literal

from policies.hosts import project_pattern
from policies.mcp import GRANT
from policies.resolved import PolicyError
from policies.schema import RuleTable


def with_allowed(text: str, key: Literal["commands", "network"], entries: Sequence[str]) -> str:
    """The file's text with the entries in `key`.allow. Comments, a BOM and line endings stay. Raises PolicyError."""
    if key == "commands" and len(entries) == 1 and (tool := GRANT.fullmatch(entries[0])):
        return _with_entries(text, f"mcp.{tool[1]}", [tool[2]])
    return _with_entries(text, key, entries)


def _with_entries(text: str, key: str, entries: Sequence[str]) -> str:
    import tomlkit
    from tomlkit.items import AoT

    body = text.removeprefix("\ufeff")
    try:
        document = tomlkit.parse(body.replace("\r\n", "\n"))
        table = document
        for name in key.split("."):
            table = _child(table, name, tomlkit.table())
        if key.startswith("mcp.") and not table:
            raise ValueError("the file no longer names that server")
        allowed = _child(table, "allow", tomlkit.array())
        if not isinstance(allowed, list):
            raise ValueError("it is not a list")
        present = {
            _canonical(key, _child(entry, "prefix", "") if isinstance(entry, dict) else entry) for entry in allowed
        }
        missing = [new for new in dict.fromkeys(_canonical(key, entry) for entry in entries) if new not in present]
    except ValueError as error:
        raise PolicyError(f"Cannot add to {key}.allow: {error}. Edit the policy file by hand.") from error
    if not missing:
        return text
    for entry in missing:
        allowed.append({"prefix": entry} if isinstance(allowed, AoT) else entry)
    newline = "\r\n" if "\r\n" in body else "\n"
    return text.removesuffix(body) + tomlkit.dumps(document).replace("\n", newline)


def _child(table: object, name: str, empty: object) -> Any:
    if not isinstance(table, MutableMapping):
        raise ValueError("it is not in a table")
    key = next((key for key in table if key.lower() == name), name)
    if key not in table:
        table[key] = empty
    return table[key]


def _canonical(key: str, entry: object) -> str:
    if key.startswith("mcp."):
        return str(entry)
    return RuleTable(prefix=str(entry)).prefix if key == "commands" else project_pattern(str(entry))
