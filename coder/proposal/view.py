"""A git tree as a sandbox may see it: hidden files left out, and read-only parts named."""

from collections.abc import Iterator
from dataclasses import dataclass

from coder.proposal.objects import EMPTY_TREE, SUBMODULE, Entry, ObjectStore, join, subtree
from policies.gate import path_fault
from policies.paths import PathRules
from sandbox.guest.layout import ABSENT, FOLDER
from sandbox.records import FileRecord


@dataclass(frozen=True)
class View:
    store: ObjectStore
    rules: PathRules

    @property
    def fingerprint(self) -> str:
        """Whatever, besides the tree, decides what a sandbox holds."""
        return self.rules.fingerprint

    def can_build_on(self, snapshot: str, tree: str) -> bool:
        """Not if a file may have been moved into hiding since: the snapshot would still show it."""
        if not self.store.resolve(snapshot):
            return False
        changes = list(self.store.changes(snapshot, tree))
        newly_hidden = any(new and not self.shows(path) for path, _, new in changes)
        return not (newly_hidden and any(old and self.shows(path) for path, old, _ in changes))

    def shows(self, path: str) -> bool:
        return not path_fault(path) and not self.rules.hidden(path)

    def record(self, path: str, entry: Entry | None) -> FileRecord:
        if entry is None or not self.shows(path):
            return FileRecord(path, ABSENT)
        if entry.mode in (FOLDER, SUBMODULE):
            return FileRecord(path, FOLDER)
        return FileRecord(path, entry.mode, self.store.read(entry.sha))

    def files(self, tree: str) -> Iterator[FileRecord]:
        return self.delta(EMPTY_TREE, tree)

    def delta(self, old: str, new: str, folder: str = "") -> Iterator[FileRecord]:
        """What turns a sandbox that holds `old` into one that holds `new`. A removed folder is one record."""
        before, after = self.store.entries(old), self.store.entries(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            path, was, now = join(folder, name), before.get(name), after.get(name)
            if now and now.mode == FOLDER:
                if was and was.mode != FOLDER and self.shows(path):
                    yield FileRecord(path, FOLDER)
                yield from self.delta(subtree(was), now.sha, path)
            elif self.shows(path):
                yield self.record(path, now)
            elif was and was.mode == FOLDER:
                yield from self.delta(was.sha, EMPTY_TREE, path)
