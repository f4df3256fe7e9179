"""From a policy file's bytes to its validated tables, with errors that name the file and the key."""

import os
import stat
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from policies.keys import Key, describe_mistake, known_keys
from policies.resolved import PolicyError
from policies.schema import CeilingTable, CommandLimitsTable, PolicyFile, RuleTable

MAX_FILE_BYTES = 1_000_000
_MAX_ERRORS_SHOWN = 10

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
    return _validate(CeilingTable, table, "user settings: ", ("ceiling",)) if table else CeilingTable.model_construct()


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


def _validate(model: type[_Document], data: Mapping[str, object], where: str, above: Key = ()) -> _Document:
    try:
        document = model.model_validate(data)
    except ValidationError as error:
        details = error.errors()[:_MAX_ERRORS_SHOWN]
        raise PolicyError("\n".join(where + _explain(model, detail, above) for detail in details)) from error
    _check_examples(document.commands, where + ".".join((*above, "commands")))
    return document


def _check_examples(commands: CommandLimitsTable, where: str) -> None:
    for verdict, rules in commands:
        for rule in rules:
            if rule.match or rule.no_match:
                _check_rule(rule, verdict == "allow", f"{where}.{verdict}")


def _check_rule(rule: RuleTable, allows: bool, where: str) -> None:
    from policies.commands import rule_matches

    for expected, examples in ((True, rule.match), (False, rule.no_match)):
        for example in examples:
            if rule_matches(rule.prefix, example, allows=allows) != expected:
                finding = "does not match its match" if expected else "matches its no_match"
                raise PolicyError(f"{where}: {rule.prefix!r} {finding} example {example!r}. Correct one of them.")


def _explain(model: type[_Document], detail: ErrorDetails, above: Key) -> str:
    location: tuple[int | str, ...] = detail["loc"]
    # A rule or a check that was written as text has no such key in the file.
    if location[3:] in (("prefix",), ("command",)) and detail["type"] not in ("missing", "extra_forbidden"):
        location = location[:3]
    may_be_secret = "env" in location
    known = list(known_keys(model, above))
    return describe_mistake({**detail, "loc": (*above, *location)}, known, shows_value=not may_be_secret)
