"""SWE-bench's JSONL formats: instances in, predictions out."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coder.errors import UsageError
from coder.evals.case import Case, Hidden, Start, complaint

UNITTEST_NAME = re.compile(r"\w+ \(([\w.]+)\)")
PATCHED_FILE = re.compile(r"^\+\+\+ b/(\S+\.py)\s*$", re.MULTILINE)


def test_names(value: object) -> list[str]:
    names = json.loads(value) if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("FAIL_TO_PASS and PASS_TO_PASS are lists of test names")
    return names


def hidden_checks(instance: Mapping[str, Any]) -> Hidden:
    if not (names := test_names(instance["FAIL_TO_PASS"])):
        raise ValueError("FAIL_TO_PASS is empty")
    names += test_names(instance.get("PASS_TO_PASS", []))
    patch = instance["test_patch"]
    if classes := sorted({match[1] for name in names if (match := UNITTEST_NAME.fullmatch(name))}):
        runner = "tests/runtests.py --parallel 1" if instance["repo"] == "django/django" else "-m unittest"
        return Hidden(patch=patch, command=f"python {runner} {shlex.join(classes)}")
    files = sorted({name.partition("::")[0] for name in names if "::" in name}) or PATCHED_FILE.findall(patch)
    return Hidden(patch=patch, command=f"python -m pytest {shlex.join(files)}", must_pass=tuple(names))


def as_case(instance: Mapping[str, Any]) -> Case:
    repo = instance["repo"]
    address = f"https://github.com/{repo}.git" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo) else repo
    return Case(
        name=instance["instance_id"],
        issue=instance["problem_statement"],
        solution=instance.get("patch") or "",
        swe_bench=True,
        start=Start(repo=address, commit=instance["base_commit"]),
        hidden=hidden_checks(instance),
    )


def read_instances(path: Path) -> list[Case]:
    cases = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                cases.append(as_case(json.loads(text)).anchored(path.parent))
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{path}, line {number}: {complaint(error)}. Correct or remove that line.") from error
    return cases


def predictions(model: str, patches: Mapping[str, str]) -> str:
    rows = ({"instance_id": name, "model_name_or_path": model, "model_patch": patch} for name, patch in patches.items())
    return "".join(f"{json.dumps(row)}\n" for row in rows)
