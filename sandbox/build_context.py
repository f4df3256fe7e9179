"""Which Dockerfile to build, and from which files. Kept apart from the builder, which imports the engine's client."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sandbox.records import FileRecord

OUTSIDE_DOCKERFILE = ".coder.Dockerfile"


class Build(NamedTuple):
    path: str
    context: str = ""
    arguments: Mapping[str, str] = {}
    target: str | None = None

    @property
    def path_in_context(self) -> str:
        return OUTSIDE_DOCKERFILE if self.context else self.path

    def select(self, files: Iterable[FileRecord]) -> Iterator[FileRecord]:
        prefix = f"{self.context}/" if self.context else ""
        for record in files:
            if self.context and record.path == self.path:
                yield record._replace(path=OUTSIDE_DOCKERFILE)
            if record.path.startswith(prefix):
                yield record._replace(path=record.path.removeprefix(prefix))
