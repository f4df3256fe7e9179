"""What the user has agreed to for a repository, kept outside it as hashes of the lines that they were shown."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from coder.home import replace_file, state_folder


def fingerprint(*lines: str) -> str:
    return hashlib.sha256("\0".join(lines).encode(errors="surrogatepass")).hexdigest()[:32]


class Consent:
    def __init__(self, repository: Path) -> None:
        self._file = state_folder("trust") / fingerprint(os.fspath(repository))

    def _given(self) -> set[str]:
        return set(self._file.read_text().split()) if self._file.exists() else set()

    def missing(self, lines: Sequence[str]) -> list[str]:
        given = self._given()
        return [line for line in lines if fingerprint(line) not in given]

    def give(self, lines: Sequence[str]) -> None:
        replace_file(self._file, "\n".join(sorted(self._given() | set(map(fingerprint, lines)))))
