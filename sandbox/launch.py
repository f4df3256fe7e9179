"""Starts a sandbox on a private draft: an overlay on the snapshot, or a copy where the engine refuses overlays."""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import APIError

from sandbox import repository
from sandbox.containers import PYCACHE, Confinement, create_container, create_guest, start_guest, volume_mount
from sandbox.engine import discard_container, engine_errors, sweep
from sandbox.environment import Environment
from sandbox.guest.layout import ABSENT, FOLDER, HOME, LAYERS, SNAPSHOT, WORKSPACE
from sandbox.records import FileRecord, archive
from sandbox.session import BULK_SECONDS, Sandbox


@dataclass(frozen=True)
class DraftPlan:
    """How a draft differs from the snapshot.

    Each read-only path must exist in the draft and have no link in any component. The engine resolves a link on
    its own host, and creates a missing path as root.
    """

    files: Callable[[], Iterable[FileRecord]] = tuple
    base: Sequence[FileRecord] = ()  # the same for the commit that `git diff` compares with
    read_only: Sequence[str] = ()

    def records(self) -> Iterable[FileRecord]:
        return itertools.chain(self.files(), [repository.base_changes(self.base)] if self.base else [])


def launch(
    api: docker.APIClient, environment: Environment, plan: DraftPlan, limits: Confinement, *, overlay: bool = True
) -> Sandbox:
    threading.Thread(target=sweep, args=(api,), daemon=True).start()
    launcher = Launcher(api, environment, plan, limits)
    with engine_errors("start a sandbox"):
        try:
            sandbox = launcher.on_overlay() if overlay else launcher.on_copy()
        except APIError:
            if not overlay:
                raise
            sandbox = launcher.on_copy()
    with ExitStack() as on_failure:
        on_failure.enter_context(sandbox)
        if plan.base:
            repository.move_base(sandbox)
        on_failure.pop_all()
    return sandbox


@dataclass(frozen=True)
class Launcher:
    api: docker.APIClient
    environment: Environment
    plan: DraftPlan
    limits: Confinement

    def on_overlay(self) -> Sandbox:
        """Two containers that never start hold the layers and the overlay, so that both volumes are anonymous."""
        with ExitStack() as holders:

            def hold(mount: dict[str, Any]) -> str:
                holder = create_container(self.api, self.environment.image, "holder", {"Mounts": [mount]})
                holders.callback(discard_container, self.api, holder)
                return holder

            layers = hold(volume_mount(LAYERS))
            upper = (record._replace(path=f"upper/{record.path}") for record in self.plan.records())
            folders = [FileRecord("upper", FOLDER), FileRecord("work", FOLDER)]
            self.api.put_archive(layers, LAYERS, archive(itertools.chain(folders, upper)))
            root = self._mountpoint(layers, LAYERS)
            options = (
                f"lowerdir={self.environment.snapshot.mountpoint},upperdir={root}/upper,workdir={root}/work,"
                "redirect_dir=on,metacopy=off"
            )
            overlay = volume_mount(WORKSPACE, type="overlay", device="overlay", o=options)
            if self.plan.read_only:
                draft = hold(overlay)
                container = self._create([f"{layers}:ro", draft], [], self._scopes(draft))
            else:
                container = self._create([f"{layers}:ro"], [overlay], [])
            return start_guest(self.api, container, self.limits, overlay=True)

    def on_copy(self) -> Sandbox:
        environment = self.environment
        mounts = [self._snapshot_mount(), volume_mount(WORKSPACE)]
        copier = create_guest(
            self.api, environment.image, environment.runtime, Confinement(), mounts=mounts, installer=True
        )
        with start_guest(self.api, copier, Confinement()) as helper:
            helper.stream.request("copy_snapshot", BULK_SECONDS)
            for record in self.plan.records():
                helper.put(FileRecord(record.path, ABSENT))
            present = (record for record in self.plan.records() if record.mode != ABSENT)
            self.api.put_archive(copier, WORKSPACE, archive(present))
            helper.stream.request("hand_over", BULK_SECONDS, folder=WORKSPACE)
            return start_guest(self.api, self._create([copier], [], self._scopes(copier)), self.limits)

    def _snapshot_mount(self) -> dict[str, Any]:
        return volume_mount(SNAPSHOT, self.environment.snapshot.name, read_only=True)

    def _mountpoint(self, container: str, target: str) -> str:
        mounts = self.api.inspect_container(container)["Mounts"]
        name = next(mount["Name"] for mount in mounts if mount["Destination"] == target)
        return str(self.api.inspect_volume(name)["Mountpoint"])

    def _scopes(self, draft: str) -> list[str]:
        """Bound from the draft itself: from the snapshot they would hide the draft's own changes."""
        root = self._mountpoint(draft, WORKSPACE)
        return [f"{root}/{path}:{WORKSPACE}/{path}:ro" for path in self.plan.read_only]

    def _create(self, inherits: list[str], mounts: list[dict[str, Any]], binds: list[str]) -> str:
        return create_guest(
            self.api,
            self.environment.image,
            self.environment.runtime,
            self.limits,
            # Mounting the snapshot also stops anyone from removing it under the overlay.
            mounts=[self._snapshot_mount(), *mounts],
            scratch=() if self.environment.has_home else (HOME, PYCACHE),
            VolumesFrom=inherits,
            Binds=binds,
        )
