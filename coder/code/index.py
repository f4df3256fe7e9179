"""Which visible source files hold which names, kept on disk so that a start reads only the files that have changed.

A file's entry follows from its path and its blob's id, so the index gives the same answers whatever it held before.
"""

import hashlib
import json
import posixpath
import re
import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from coder.code.clues import fold, folded_names, words_of
from coder.code.languages import INDEXED, family_of, language_of
from coder.code.sources import VENDORED, Blob, contents, with_sizes
from coder.code.testing import is_test_file, may_hold_tests, subject_of
from coder.git.objects import MissingObject
from coder.git.visible_tree import VisibleTree
from coder.system.home import state_folder
from sandbox.cancellation import raise_if_cancelled
from sandbox.guest.layout import EXECUTABLE, REGULAR
from sandbox.keys import cache_key

VERSION = 3  # raise it when a file's group or terms change
SOURCES = "sources"
MAX_INDEXED_BYTES = 256_000_000
BATCH_BYTES = 16_000_000
WAIT_SECONDS = 60
POLL_SECONDS = 0.25
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS trees (tree TEXT)",
    "CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY AUTOINCREMENT, grp TEXT, path TEXT UNIQUE, sha, size)",
    "CREATE INDEX IF NOT EXISTS files_by_size ON files (grp, size DESC, path)",
    "CREATE TABLE IF NOT EXISTS totals (grp TEXT PRIMARY KEY, files, size)",
    # `holders` is an array of file ids, each followed by its count. Those of removed files stay until a rebuild.
    "CREATE TABLE IF NOT EXISTS terms (term BLOB, grp TEXT, first_file, holders, PRIMARY KEY (term, grp, first_file)) "
    "WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS removed (id INTEGER PRIMARY KEY)",
)
IN_LIST = "IN (SELECT value FROM json_each(?))"
NAME = re.compile(rb"\D.{2,99}")

Holders = dict[int, int]  # how often a term stands in each file, by the file's id


def word_in_path(word: str) -> str:
    return f"/{word}"


def name_in_path(name: str) -> str:
    """Of a folder, or of a file without its extension. A test file also has the name of its subject."""
    return f"={fold(name)}"


def tests_like(path: str) -> tuple[str, str]:
    """The groups of the test files in this file's language, and of the files that only serve them."""
    return f"{family_of(path)} tests", f"{family_of(path)} helpers"


def _group(path: str) -> str:
    if not is_test_file(path):
        return SOURCES
    tests, helpers = tests_like(path)
    return tests if may_hold_tests(path) or "test" in posixpath.basename(path) else helpers


def _path_terms(path: str) -> set[str]:
    parts = path.rpartition(".")[0].split("/")
    names = [*parts, *map(subject_of, parts[-2:])]
    return {*map(name_in_path, names), *(word_in_path(word) for part in parts for word in words_of(part))}


def _key(term: bytes) -> bytes:
    """A word of the source may be a secret, so none is stored as it is."""
    return hashlib.blake2s(term, digest_size=8).digest()


def has_indexed_text(path: str) -> bool:
    return not (is_test_file(path) or VENDORED.search(path))


def index_file(view: VisibleTree) -> Path:
    return state_folder("index") / cache_key(str(view.store.borrowed), view.fingerprint, VERSION)


@contextmanager
def index_of(
    view: VisibleTree, tree: str, progress: Callable[[str], None] = lambda _: None, *, is_shared: bool = True
) -> Iterator["Index"]:
    """Other processes wait until the block ends, since they may need it at another tree. Raises IndexBusy.

    One that is not shared starts empty, and is gone afterwards.
    """
    file = index_file(view) if is_shared else ""
    with closing(sqlite3.connect(file, timeout=POLL_SECONDS, isolation_level=None)) as database:
        _in_turn(database, "BEGIN IMMEDIATE", progress)
        for statement in SCHEMA:
            database.execute(statement)
        _Update(database, view, progress).to(tree)
        yield Index(database)
        _in_turn(database, "COMMIT", progress)


class IndexBusy(Exception):
    """Another process holds on to the index, as one does that was suspended."""


def _in_turn(database: sqlite3.Connection, statement: str, progress: Callable[[str], None]) -> None:
    """In short waits, because Ctrl-C does not interrupt SQLite's own."""
    for waits in range(round(WAIT_SECONDS / POLL_SECONDS)):
        try:
            database.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        if not waits:
            progress("Waiting for another task that is indexing the source")
        raise_if_cancelled()
    raise IndexBusy


class Index:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._removed = {number for (number,) in database.execute("SELECT id FROM removed")}

    def totals(self, group: str) -> tuple[int, int]:
        """The number of its files, and their bytes."""
        return self._database.execute("SELECT files, size FROM totals WHERE grp = ?", (group,)).fetchone() or (0, 0)

    def holders(self, group: str, terms: Iterable[str]) -> dict[str, Holders]:
        query = "SELECT holders FROM terms WHERE term = ? AND grp = ?"
        found: dict[str, Holders] = {}
        for term in terms:
            rows = self._database.execute(query, (_key(term.encode()), group))
            pairs = array("I", b"".join(row for (row,) in rows))
            found[term] = dict(zip(pairs[::2], pairs[1::2], strict=True))
            for number in found[term].keys() & self._removed:
                del found[term][number]
        return found

    def files(self, group: str, holders: Mapping[str, Holders], most: int, fewest: int = 0) -> dict[int, Blob]:
        """By id, in the order of their paths: those with the rarest terms, and the largest if they are too few."""
        numbers: set[int] = set()
        for found in sorted(holders.values(), key=len):
            if len(found) <= most and len(more := numbers.union(found)) <= most:
                numbers = more
        if len(numbers) < fewest:
            largest = "SELECT id FROM files WHERE grp = ? ORDER BY size DESC, path LIMIT ?"
            numbers.update(number for (number,) in self._database.execute(largest, (group, fewest)))
        query = f"SELECT id, path, sha, size FROM files WHERE id {IN_LIST} ORDER BY path"
        return {number: Blob(*blob) for number, *blob in self._database.execute(query, (json.dumps([*numbers]),))}


class _Update:
    def __init__(self, database: sqlite3.Connection, view: VisibleTree, progress: Callable[[str], None]) -> None:
        self._run = database.execute
        self._run_many = database.executemany
        self._view = view
        self._progress = progress

    def to(self, tree: str) -> None:
        if (held := self._run("SELECT tree FROM trees").fetchone()) == (tree,):
            return
        if self._is_mostly_removed():
            for table in ("files", "totals", "terms", "removed"):
                self._run(f"DELETE FROM {table}")
            held = None
        gone, new = self._difference(held and held[0], tree)
        self._remove(gone)
        wanted = [(path, sha) for path, sha in new if language_of(path) in INDEXED and self._view.shows(path)]
        self._add(with_sizes(self._view, wanted))
        self._run("DELETE FROM trees")
        self._run("INSERT INTO trees VALUES (?)", (tree,))

    def _is_mostly_removed(self) -> bool:
        return bool(self._run("SELECT (SELECT count(*) FROM removed) > total(files) FROM totals").fetchone()[0])

    def _difference(self, held: str | None, tree: str) -> tuple[list[str], list[tuple[str, str]]]:
        """The paths to take out, and the paths and blobs to put in."""
        store = self._view.store
        with suppress(MissingObject):  # that tree was another task's, or has been pruned
            if held:
                changes = list(store.changes(held, tree))
                new = [(path, now.sha) for path, _, now in changes if now and now.mode in (REGULAR, EXECUTABLE)]
                return [change.path for change in changes], new
        before = set(self._run("SELECT path, sha FROM files"))
        after = {(path, entry.sha) for path, entry in store.walk(tree) if entry.mode in (REGULAR, EXECUTABLE)}
        return [path for path, _ in before - after], sorted(after - before)

    def _remove(self, paths: list[str]) -> None:
        query = f"SELECT id, grp, size FROM files WHERE path {IN_LIST}"
        for number, group, size in self._run(query, (json.dumps(list(filter(str.isprintable, paths))),)).fetchall():
            self._run("DELETE FROM files WHERE id = ?", (number,))
            self._run("INSERT INTO removed VALUES (?)", (number,))
            self._count(group, -1, -size)

    def _count(self, group: str, files: int, size: int) -> None:
        self._run(
            "INSERT INTO totals VALUES (?, ?, ?) ON CONFLICT (grp) "
            "DO UPDATE SET files = files + excluded.files, size = size + excluded.size",
            (group, files, size),
        )

    def _add(self, blobs: list[Blob]) -> None:
        """In batches, which bound the memory that it takes."""
        batches: dict[tuple[str, int], list[Blob]] = defaultdict(list)
        read = 0
        for blob in blobs:
            read += blob.size if has_indexed_text(blob.path) else 0
            batches[_group(blob.path), read // BATCH_BYTES].append(blob)
        for (group, number), batch in batches.items():
            if number and group == SOURCES:
                self._progress(f"Indexing the source, once: {number * BATCH_BYTES / read:.0%}")
            self._add_batch(group, batch, reads_text=number * BATCH_BYTES < MAX_INDEXED_BYTES)

    def _add_batch(self, group: str, blobs: list[Blob], reads_text: bool) -> None:
        insert = "INSERT INTO files (grp, path, sha, size) VALUES (?, ?, ?, ?)"
        numbers = {blob.path: self._run(insert, (group, *blob)).lastrowid or 0 for blob in blobs}
        self._count(group, len(blobs), sum(blob.size for blob in blobs))
        holders: dict[bytes, list[int]] = defaultdict(list)
        for path, data in contents(self._view, [blob for blob in blobs if reads_text and has_indexed_text(blob.path)]):
            number = numbers[path]
            for name, count in Counter(folded_names(data).split()).items():
                holders[name] += number, count
        holders = defaultdict(list, {name: found for name, found in holders.items() if NAME.fullmatch(name)})
        for path, number in numbers.items():
            for term in _path_terms(path):
                holders[term.encode()] += number, 1
        first = min(numbers.values())
        rows = sorted((_key(term), group, first, array("I", found).tobytes()) for term, found in holders.items())
        self._run_many("INSERT INTO terms VALUES (?, ?, ?, ?)", rows)
