"""From a policy file's bytes to its validated tables, with errors that name the file and the key."""

import os
import stat
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from policies import schema
from policies.schema import CeilingTable, CommandLimitsTable, PolicyError, PolicyFile, RuleTable, ServiceTable, Table

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAX_FILE_BYTES = 1_000_000
_MAX_ERRORS_SHOWN = 10
_MAX_NESTING = 5
_NAMED_TABLES: dict[str, type[Table]] = {"services": ServiceTable, "mcp": schema.McpTable}
_EXPECTED = {
    "list_type": 'must be a list, such as ["a", "b"]',
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "string_type": "must be text in quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "string_pattern_mismatch": 'must name an image, such as "python:3.12-slim"',
    "missing": "is required",
}

_Document = TypeVar("_Document", PolicyFile, CeilingTable)


def read_project(path: Path) -> PolicyFile:
    try:
        data = tomllib.loads(_read_text(path))
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"{path}: not valid TOML: {error}. Correct the file.") from error
    project = _validate(PolicyFile, data, f"{path}: ")
    if project.sandbox.image and project.sandbox.dockerfile:
        raise PolicyError(f"{path}: sandbox.image and sandbox.dockerfile exclude each other. Remove one.")
    return project


def read_ceiling(table: Mapping[str, object]) -> CeilingTable:
    return _validate(CeilingTable, table, "user settings: ceiling.")


def _read_text(path: Path) -> str:
    try:
        # Without O_NONBLOCK, opening a named pipe waits for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise PolicyError(f"{path}: not a regular file. Replace it with a TOML file.")
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{path}: cannot be read: {error.strerror}. Name a readable TOML file.") from error
    if len(content) > MAX_FILE_BYTES:
        raise PolicyError(f"{path}: larger than 1 MB. Check that it is the policy file, and shorten it.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PolicyError(f"{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def _validate(model: type[_Document], data: Mapping[str, object], where: str) -> _Document:
    try:
        document = model.model_validate(_lower_keys(data, (), where))
    except ValidationError as error:
        details = error.errors()[:_MAX_ERRORS_SHOWN]
        raise PolicyError("\n".join(where + _explain(model, detail) for detail in details)) from error
    _check_examples(document.commands, where)
    return document


def _lower_keys(value: object, keys: tuple[str, ...], where: str) -> object:
    if len(keys) > _MAX_NESTING:
        return value
    if isinstance(value, list | tuple):
        return [_lower_keys(item, (*keys, "[]"), where) for item in value]
    holds_variables = keys == ("sandbox", "env") or (keys[2:] == ("env",) and keys[0] in _NAMED_TABLES)
    if not isinstance(value, Mapping) or holds_variables:
        return value
    table: dict[str, object] = {}
    for key, item in value.items():
        name = key.lower()
        if name in table:
            raise PolicyError(f"{where}{'.'.join((*keys, name))} is set twice, in different letter case. Keep one.")
        table[name] = _lower_keys(item, (*keys, name), where)
    return table


def _check_examples(commands: CommandLimitsTable, where: str) -> None:
    for verdict, rules in commands:
        for rule in rules:
            if rule.match or rule.no_match:
                _check_rule(rule, verdict == "allow", f"{where}commands.{verdict}")


def _check_rule(rule: RuleTable, allows: bool, where: str) -> None:
    from policies.commands import rule_matches

    for expected, examples in ((True, rule.match), (False, rule.no_match)):
        for example in examples:
            if rule_matches(rule.prefix, example, allows=allows) != expected:
                finding = "does not match its match" if expected else "matches its no_match"
                raise PolicyError(f"{where}: {rule.prefix!r} {finding} example {example!r}. Correct one of them.")


def _explain(model: type[Table], detail: "ErrorDetails") -> str:
    location = [part for part in detail["loc"] if part != "[key]"]
    if location[-1] in ("prefix", "command") and location[0] not in _NAMED_TABLES and detail["type"] != "missing":
        location.pop()
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in location)[1:]
    if detail["type"] == "extra_forbidden":
        names = [part for part in location if isinstance(part, str)]
        return f"{key} is not a known key. The nearest valid key is {_nearest_key(model, names)}."
    problem = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    # A variable's value may be a secret.
    is_shown = isinstance(detail["input"], str | int | float) and "env" not in location
    return f"{key} = {detail['input']!r:.80}: {problem}." if is_shown else f"{key}: {problem}."


def _nearest_key(model: type[Table], names: list[str]) -> str:
    from difflib import SequenceMatcher

    def likeness(candidate: tuple[str, ...]) -> float:
        in_same_table = list(candidate[:-1]) == names[:-1]
        return SequenceMatcher(None, names[-1][:80], candidate[-1]).ratio() + 0.25 * in_same_table

    candidates = list(_keys(model))
    if names[0] == "commands" and len(names) == 3:
        candidates = [(*names[:-1], name) for name in RuleTable.model_fields]
    elif names[0] == "checks" and len(names) == 3:
        candidates = [(*names[:-1], name) for name in schema.CheckTable.model_fields]
    elif names[0] in _NAMED_TABLES and len(names) == 3:
        candidates = [(*names[:-1], name) for name in _NAMED_TABLES[names[0]].model_fields]
    return ".".join(max(candidates, key=likeness))


def _keys(model: type[Table]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (name,)
        if isinstance(field.annotation, type) and issubclass(field.annotation, Table):
            yield from ((name, *inner) for inner in _keys(field.annotation))
