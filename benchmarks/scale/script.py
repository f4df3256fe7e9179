"""The task that is timed: ordinary steps, then each tool once."""

from pathlib import Path

from benchmarks.instant_model import Step
from tests.support.model_server import call, edit, finish, run, write

LINES = 28  # about a kilobyte
FINISH = finish("python -m unittest discover -s sums")
TOOLS = {
    "read": call("read", path="django/utils/text.py"),
    "search": call("search", pattern=r"def slugify\("),
    "search, many hits": call("search", pattern="import"),
    "search_docs": call("search_docs", query="cache timeout for a view"),
    "history": call("history", path="django/utils/text.py"),
    "history, blame": call("history", path="django/utils/text.py", offset=20),
    "write": write("sums/README.md", "Adds numbers.\n"),
    "edit": edit("sums/calc.py", "a - b", "a + b"),
    "run": run("echo done"),
    "run git status": run("git status --short"),
}


def ordinary_steps(repository: Path, count: int) -> list[Step]:
    """Each shows other lines, since coder stops a task that repeats itself. One in ten writes."""
    passages = [
        (str(path.relative_to(repository)), first)
        for path in sorted(repository.glob("django/utils/*.py"))
        for first in range(1, path.read_text().count("\n") - LINES, LINES // 2)
    ]
    steps = []
    for number, (path, first) in zip(range(count), passages[:count], strict=True):
        if number % 10 == 9:
            steps.append(write("sums/notes.txt", f"Read up to line {first} of {path}.\n"))
        elif number % 2:
            steps.append(run(f"head -n {first + LINES - 1} {path} | tail -n {LINES}"))
        else:
            steps.append(call("read", path=path, offset=first, limit=LINES))
    return steps
