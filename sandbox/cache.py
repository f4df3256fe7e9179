"""Volumes that are built once and then shared.

A volume can be neither renamed nor relabelled. So a finished build is published by creating an empty marker volume
that names it: an interrupted build has no marker and is never found.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from sandbox.engine import KIND, owned

FACTS = "dev.coder.facts"
Facts = dict[str, str]


@dataclass(frozen=True)
class CachedVolume:
    name: str
    mountpoint: str
    facts: Facts


def cache_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class VolumeCache:
    api: docker.APIClient
    locks: Path
    progress: Callable[[str], None]

    @contextmanager
    def building(self, key: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(self.locks / f"{key}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            self.progress("Waiting for another coder process that is building the same thing")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def find(self, key: str) -> CachedVolume | None:
        try:
            facts = json.loads(self.api.inspect_volume(f"coder-ready-{key}")["Labels"][FACTS])
            return CachedVolume(facts["volume"], self.api.inspect_volume(facts["volume"])["Mountpoint"], facts)
        except NotFound:
            return None

    def ensure(
        self, kind: str, key: str, fill: Callable[[str], Facts], usable: Callable[[Facts], bool] = lambda _: True
    ) -> CachedVolume:
        """The volume for this key. If there is none, `fill` gets an empty one and returns facts to keep with it."""
        if (found := self.find(key)) and usable(found.facts):
            return found
        with self.building(key):
            if (found := self.find(key)) and usable(found.facts):
                return found
            with suppress(NotFound):
                self.api.remove_volume(f"coder-ready-{key}")
            volume = self.api.create_volume(f"coder-{kind}-{key[:12]}-{secrets.token_hex(4)}", labels=owned(kind))
            try:
                facts = fill(volume["Name"]) | {"volume": volume["Name"]}
            except BaseException:
                with suppress(APIError, OSError):
                    self.api.remove_volume(volume["Name"])
                raise
            self.api.create_volume(f"coder-ready-{key}", labels={KIND: "ready", FACTS: json.dumps(facts)})
            return CachedVolume(volume["Name"], volume["Mountpoint"], facts)
