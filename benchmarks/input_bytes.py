"""The input that `coder` and mini-swe-agent send for the same scripted steps in the same repository.

A byte that repeats the previous request's prefix counts 0.1, as providers price it, and any other byte counts 1.
"""

import argparse
import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.mini import run_mini, shell_command
from sandbox import engine
from tests.support.model_server import ModelServer, Raw, call, edit, finish, run
from tests.support.project import Project, remove_environments

CACHED = 0.1
NO_SET_UP = "[setup]\ncommands = []\n[checks]\ncommands = []\n"  # the other agent gets none either
ISSUE = "issues/ISSUE-317.md"


def coder_call(step: dict) -> dict:
    match step:
        case {"kind": "search"}:
            return call("search", pattern=step["pattern"], paths=step["paths"])
        case {"kind": "read", "start": start, "end": end}:
            return call("read", path=step["path"], offset=start, limit=end - start + 1)
        case {"kind": "read"}:
            return call("read", path=step["path"])
        case {"kind": "edit"}:
            return edit(step["path"], step["old"], step["new"])
        case {"kind": "run"}:
            return run(step["command"])
    return finish(summary=step["message"])


def mini_reply(number: int, step: dict) -> Raw:
    made = {"id": f"call_{number}_0", "type": "function", "function": call("bash", command=shell_command(step))}
    choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [made]}}
    body = {"id": f"reply-{number}", "object": "chat.completion", "model": "scripted", "choices": [choice]}
    return Raw(json.dumps(body).encode(), headers={"Content-Type": "application/json"})


def serialised(request: dict) -> bytes:
    """In the order in which providers cache it, and in one spelling for both agents."""
    parts = [request.get("tools", []), *request["messages"]]
    return "".join(json.dumps(part, ensure_ascii=False, separators=(",", ":")) for part in parts).encode()


def costs(requests: list[dict], steps: list[dict]) -> tuple[Counter[str], int]:
    """Cache-adjusted bytes by the kind of step that added them, and how many requests broke the prefix."""
    spent: Counter[str] = Counter()
    carried: Counter[str] = Counter()
    previous, breaks = b"", 0
    for kind, body in zip(
        ["first request", *(step["kind"] for step in steps)], map(serialised, requests), strict=False
    ):
        shared = len(os.path.commonprefix([previous, body]))  # noqa: RUF071
        if shared < len(previous):
            breaks += 1
            carried = Counter({"broken prefix": shared})
        spent.update({name: size * CACHED for name, size in carried.items()})
        spent[kind] += len(body) - shared
        carried[kind] += len(body) - shared
        previous = body
    return spent, breaks


def measure(folder: Path, steps: list[dict], repository: Path, issue: str, mini: Path) -> dict[str, list[dict]]:
    with ModelServer() as ours, ModelServer() as theirs:
        project = Project(folder, ours.url, {ISSUE: issue})
        shutil.copytree(
            repository, project.root, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
        project.policy(NO_SET_UP)
        copy = shutil.copytree(project.root, folder / "copy", symlinks=True)
        ours.script(*map(coder_call, steps))
        project.fix()
        theirs.script(*(mini_reply(number, step) for number, step in enumerate(steps, 1)))
        run_mini(mini, copy, issue, theirs.url, folder / "mini")
        if ours.steps or theirs.steps:
            raise SystemExit("An agent stopped before the last step, so there is nothing to compare.")
        return {"coder": ours.requests, "mini": theirs.requests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=Path, help="a JSON list of search, read, edit, run and finish steps")
    parser.add_argument("repository", type=Path, help="a folder of source files; both agents work on copies")
    parser.add_argument("issue", type=Path, help="the task's text")
    parser.add_argument("mini", type=Path, help="mini-swe-agent's `mini` program")
    parser.add_argument("--save", type=Path, help="write both agents' requests to this file")
    given = parser.parse_args()
    steps = json.loads(given.steps.read_text())
    with tempfile.TemporaryDirectory() as folder:
        try:
            requests = measure(Path(folder), steps, given.repository, given.issue.read_text(), given.mini.absolute())
        finally:
            remove_environments(engine.connect(), Path(folder).resolve())
    if given.save:
        given.save.write_text(json.dumps(requests))
    (ours, our_breaks), (theirs, their_breaks) = (costs(sent, steps) for sent in requests.values())
    print(f"{'cache-adjusted kB':<20}{'coder':>8}{'mini':>8}")
    for kind in ours | theirs:
        print(f"{kind:<20}{ours[kind] / 1000:8.1f}{theirs[kind] / 1000:8.1f}")
    print(
        f"{'all':<20}{ours.total() / 1000:8.1f}{theirs.total() / 1000:8.1f}   ratio {ours.total() / theirs.total():.2f}"
    )
    print(f"{'requests':<20}{len(requests['coder']):8}{len(requests['mini']):8}")
    print(f"{'broken prefixes':<20}{our_breaks:8}{their_breaks:8}")


if __name__ == "__main__":
    main()
