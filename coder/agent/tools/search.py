"""Searching the draft with ripgrep. A few hits are shown with their definitions, many as a sample and counts."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pydantic import Field, field_validator

from coder.agent.tools.base import SandboxTool, Text, ToolError
from coder.agent.tools.reading import ShownFile
from coder.agent.tools.shell import keep
from coder.agent.tools.symbols import enclosing, fitting, span
from coder.code.encoding import decode
from coder.code.languages import language_of
from coder.code.lines import shown
from coder.code.sources import VENDORED
from coder.code.testing import is_test_file
from coder.git.ignores import compile_rules
from coder.git.names import raw_name
from coder.workspace.draft import Draft
from sandbox.errors import FileProblem
from sandbox.guest.layout import RUNTIME, WORKSPACE

FEW_HITS = 12
BODIES = 2  # with so few hits, a short definition costs less than the read that would follow
BODY_CHARACTERS = 2000
ALL_CHARACTERS = 3000
ONE_FILE_CHARACTERS = 8000  # such a search cannot be narrowed by path
SAMPLE_CHARACTERS = 1500
COUNT_CHARACTERS = 800
# Translations and generated files repeat the code's own text, so beside other hits theirs are only counted.
BULK = re.compile(r"\.(pot?|xlf|lock|map|svg|snap|ipynb|min\.\w+)$|-lock\.\w+$|(^|/)(locales?|i18n|translations)/")
FEW_IN_BULK = 2
DEFINES = re.compile(
    r"\s*(?:(?:export|default|async|abstract|unsafe|pub\S*) )*"
    r"(?:def|class|fn|fun|func|function|struct|enum|trait|type|interface|impl) (?:\(.*?\) )?(\w+)"
    r"|(?:(?:export|pub\S*|const|static|let|var) )*(\w+)(?::[^=]+)? = "
)
IMPORTS = re.compile(r"\s*(?:from \S+ import|import|(?:pub )?use) |\s*[\w.]+,$")


class Hit(NamedTuple):
    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.line}:{self.text}"


def by_file(hits: list[Hit]) -> dict[str, list[Hit]]:
    files = defaultdict(list)
    for hit in sorted(hits):
        files[hit.path].append(hit)
    return files


def listing(hits: list[Hit]) -> str:
    return "\n".join(str(row) for path, found in by_file(hits).items() for row in (path, *found))


def report_hits(
    hits: list[Hit], pattern: str, load: Callable[[str], ShownFile | None], keep: Callable[[str], str]
) -> str:
    """`keep` stores a text and says where."""
    bulk = [hit for hit in hits if BULK.search(hit.path) or VENDORED.search(hit.path)]
    if FEW_IN_BULK < len(bulk) < len(hits):
        others = report_hits(list(set(hits) - set(bulk)), pattern, load, keep)
        return "\n".join([others, *_counts(by_file(bulk))])
    if len(hits) <= FEW_HITS:
        return "\n".join(row for path, found in by_file(hits).items() for row in _placed(found, load(path), len(hits)))
    files, whole = by_file(hits), listing(hits)
    if len(whole) <= (ALL_CHARACTERS if len(files) > 1 else ONE_FILE_CHARACTERS):
        return whole
    sample = _sample(files, pattern, SAMPLE_CHARACTERS if len(files) > 1 else ONE_FILE_CHARACTERS)
    total = f"[{len(sample)} of {len(hits)} matches in {len(files)} files{keep(whole)}]"
    return "\n".join([total, listing(sample), *_counts(by_file(list(set(hits) - set(sample))))])


def _placed(hits: list[Hit], source: ShownFile | None, total: int) -> list[str]:
    """A small file is read whole anyway, so only a large one's hits are placed."""
    rows, previous = [hits[0].path], None
    for hit in hits:
        owner = enclosing(source.definitions, hit.line) if source and not source.is_small else None
        wanted = owner and total <= BODIES and _defined_name(hit) == owner.name
        if source and owner and wanted and len(body := source.definition(owner)) <= BODY_CHARACTERS:
            rows.append(body)
        elif owner != previous:
            rows += [f"[in {owner.qualified} {span(owner)}]" if owner else "[top level]", str(hit)]
        else:
            rows.append(str(hit))
        previous = owner
    return rows


def _defined_name(hit: Hit) -> str | None:
    return match[1] or match[2] if language_of(hit.path) and (match := DEFINES.match(hit.text)) else None


def _is_aside(path: str) -> bool:
    return is_test_file(path) or not language_of(path)


def _sample(files: dict[str, list[Hit]], pattern: str, room: int) -> list[Hit]:
    """Definitions of the names searched for, then one hit of each file in turn, source before tests."""
    words = set(re.findall(r"\w+", re.sub(r"\\\w", " ", pattern)))

    def worth(hit: Hit) -> int:
        if name := _defined_name(hit):
            return 0 if name in words else 1
        return 3 if IMPORTS.match(hit.text) else 2

    ranked = [
        (min(worth(hit), 1), worth(hit) == 3, turn, _is_aside(path), -len(found), hit)
        for path, found in files.items()
        for turn, hit in enumerate(sorted(found, key=worth))
    ]
    sample: list[Hit] = []
    for *_, hit in sorted(ranked):
        room -= len(str(hit)) + 1 + (0 if any(hit.path == other.path for other in sample) else len(hit.path))
        if room < 0 and sample:
            break
        sample.append(hit)
    return sample


def _counts(files: dict[str, list[Hit]]) -> list[str]:
    order = sorted(files, key=lambda path: (_is_aside(path), -len(files[path])))
    listed = fitting(order, COUNT_CHARACTERS)
    folders = defaultdict(list)
    for path in listed:
        folder, name = posixpath.split(path)
        folders[folder or "."].append(f"{name} {len(files[path])}")
    groups = [f"{folder}/: {', '.join(names)}" for folder, names in folders.items()]
    if listed != order:
        groups.append(f"{len(order) - len(listed)} other files")
    return [f"[More in {'; '.join(groups)}]"] if files else []


SEARCH_SECONDS = 60
MAX_BYTES = 900_000
PASSED_OVER = "/tmp/.coder/passed-over"
OPTIONS = "--no-config --hidden --no-ignore-dot -g !.git --with-filename -n --null -M 200 --max-columns-preview"


class Search(SandboxTool):
    """Search file contents with a regular expression (ripgrep)."""

    name = "search"
    pattern: Text = Field(min_length=1)
    paths: list[Text] | None = Field(None, description="Files or folders; default: all")
    glob: Text | None = Field(None, max_length=1000)
    ignore_case: bool | None = None

    @field_validator("glob")
    @classmethod
    def _from_the_root(cls, glob: str | None) -> str | None:
        """ripgrep would match nothing with these two spellings of the root."""
        return glob and re.sub(rf"^(!?)(?:\.|{WORKSPACE})/", r"\1/", glob)

    @property
    def label(self) -> str:
        return f"{self.pattern} in {' '.join(self.paths)}" if self.paths else self.pattern

    def execute(self, draft: Draft, seconds: float) -> tuple[str, bool]:
        wanted = ["--ignore-case"] if self.ignore_case else []
        if self.glob:
            wanted.append(f"--glob={self.glob}")
        ripgrep = shlex.join([f"{RUNTIME}/bin/rg", *wanted, *OPTIONS.split(), "-e", self.pattern, "--"])
        command = f"{ripgrep} {shlex.join(self.paths or ['.'])}"
        if passed_over := self._among(draft.tracked_but_ignored):
            draft.sandbox.write(PASSED_OVER, b"\0".join(map(raw_name, passed_over)))
            command = f"xargs -0 {ripgrep} < {PASSED_OVER} 2> /dev/null; {command}"
        done = draft.sandbox.run(command, min(seconds, SEARCH_SECONDS), max_output=MAX_BYTES)
        hits, notes = [], []
        for line in done.output.removesuffix("\n").split("\n"):
            path, separator, match = line.partition("\0")
            number, _, text = match.partition(":")
            if separator and number.isdecimal():
                hits.append(Hit(path.removeprefix("./"), int(number), text.rstrip()))
            elif line and not done.stopped:
                notes.append(line)
        if done.code == 2 and not hits:
            raise ToolError("\n".join(notes[:10]))
        if done.stopped:
            notes.append(f"[The search stopped at its {done.stopped} limit. Narrow the pattern or the paths.]")
        found = report_hits(list(dict.fromkeys(hits)), self.pattern, partial(load, draft), partial(keep, draft))
        nothing = "No match." if self.pattern.isascii() else "No match. Only UTF-8 files can match non-ASCII text."
        return "\n".join(filter(None, [found, *notes[:10]])) or nothing, True

    def _among(self, files: list[str]) -> list[str]:
        """Those that this search is about. ripgrep applies no glob to a file that it is given."""
        places = [posixpath.normpath(posixpath.join(WORKSPACE, path)) for path in self.paths or ["."]]
        files = [file for file in files if f"{WORKSPACE}/{file}".startswith(tuple(f"{place}/" for place in places))]
        if not self.glob or not files:
            return files
        rules = compile_rules(["*", self.glob] if self.glob.startswith("!") else [self.glob])
        return list(filter(rules.match_file, files))


def load(draft: Draft, path: str) -> ShownFile | None:
    try:
        file = decode(draft.sandbox.read(path)) if language_of(path) else None
    except FileProblem:
        return None
    return file and ShownFile(path, shown(file.text))
