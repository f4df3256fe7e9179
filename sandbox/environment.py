"""An environment: an image with the project's dependencies, and a snapshot volume with its visible files."""

import itertools
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from sandbox import repository
from sandbox.base_image import ensure_base_image, pull
from sandbox.cache import CachedVolume, Facts, VolumeCache, cache_key
from sandbox.containers import PYCACHE, Confinement, create_guest, start_guest, upload, volume_mount
from sandbox.dockerfile import build_dockerfile
from sandbox.engine import KIND, engine_errors, owned
from sandbox.errors import SandboxError
from sandbox.guest.layout import HOME, USER_ID, WORKSPACE
from sandbox.records import FileRecord
from sandbox.runtime import RECIPE_VERSION, fill_runtime
from sandbox.session import BULK_SECONDS, Completed, Sandbox

LAYOUT_VERSION = 2
IMAGES = "coder-env"  # tagged with the name of their snapshot
SETUP_SECONDS = 3600
ADD_USER = f"""
grep -q '^[^:]*:[^:]*:{USER_ID}:' /etc/passwd || echo agent:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh >> /etc/passwd
mkdir -p {HOME}
"""
# Set-up is root, and the project and home folders are the sandbox user's.
SETUP_PRELUDE = """export DEBIAN_FRONTEND=noninteractive PIP_ROOT_USER_ACTION=ignore PIP_NO_CACHE_DIR=1
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
mkdir -p /var/tmp && export TMPDIR=/var/tmp
set -e
"""


class SetupFailed(SandboxError):
    def __init__(self, command: str, result: Completed) -> None:
        super().__init__(f"The set-up command `{command}` failed with exit code {result.code}.")
        self.command = command
        self.result = result


@dataclass(frozen=True)
class Recipe:
    """`identity` is everything else that must match for a cached build to be reused."""

    project: str  # builds are never shared between projects
    identity: object
    image: str | None  # None is the base image
    dockerfile: str | None
    commands: tuple[str, ...]
    source: str  # the caller's name for the files; it comes back as Environment.source
    files: Callable[[], Iterable[FileRecord]]
    confinement: Callable[[], Confinement]


@dataclass(frozen=True)
class Environment:
    image: str
    runtime: str
    snapshot: CachedVolume
    source: str
    base_image: str
    has_home: bool  # only the base image, or one that went through set-up, has folders for the sandbox user


class Environments:
    def __init__(
        self, api: docker.APIClient, locks: Path, progress: Callable[[str], None], mirror: str | None = None
    ) -> None:
        self._api = api
        self._cache = VolumeCache(api, locks, progress, self._discard_images)
        self._progress = progress
        self._mirror = mirror

    def base_image(self) -> str:
        with self._cache.building("base"):
            return ensure_base_image(self._api, self._mirror, self._progress)

    def runtime(self, base_image: str) -> str:
        sources = resources.files("sandbox.guest").iterdir()
        guest = {file.name: file.read_bytes() for file in sources if file.name.endswith(".py")}

        def fill(volume: str) -> Facts:
            self._progress("Preparing the sandbox's tools")
            fill_runtime(self._api, base_image, volume, guest, owned("runtime"))
            return {}

        key = cache_key(base_image, RECIPE_VERSION, {name: text.decode() for name, text in guest.items()})
        return self._cache.ensure("runtime", key, fill).name

    def ensure(self, recipe: Recipe, knows_source: Callable[[str], bool]) -> Environment:
        with engine_errors("prepare the environment"):
            base_image = self.base_image()
            runtime = self.runtime(base_image)
            image = self._image_id(recipe.image) if recipe.image else base_image
            snapshot = self._cache.ensure(
                "snapshot",
                cache_key(LAYOUT_VERSION, recipe.project, recipe.identity, image, recipe.dockerfile, recipe.commands),
                lambda volume: self._build(recipe, image, runtime, volume),
                lambda facts: knows_source(facts["source"]) and self._has_image(facts["image"]),
            )
        image = snapshot.facts["image"]
        has_home = bool(recipe.commands) or image == base_image
        return Environment(image, runtime, snapshot, snapshot.facts["source"], base_image, has_home)

    def _discard_images(self, volume: str) -> None:
        for tag in (volume, f"{volume}-dockerfile"):
            with suppress(NotFound):
                self._api.remove_image(f"{IMAGES}:{tag}")

    def _has_image(self, image: str) -> bool:
        with suppress(NotFound):
            return bool(self._api.inspect_image(image))
        return False

    def _image_id(self, reference: str) -> str:
        if not self._has_image(reference):
            pull(self._api, reference, self._progress)
        return str(self._api.inspect_image(reference)["Id"])

    def _build(self, recipe: Recipe, image: str, runtime: str, volume: str) -> Facts:
        if recipe.dockerfile:
            tag = f"{IMAGES}:{volume}-dockerfile"
            image = build_dockerfile(self._api, recipe.files(), recipe.dockerfile, tag, self._progress)
        self._progress("Copying the project's visible files")
        limits = recipe.confinement()
        container = create_guest(
            self._api, image, runtime, limits, mounts=[volume_mount(WORKSPACE, volume)], installer=True
        )
        try:
            with start_guest(self._api, container, limits) as sandbox:
                files = itertools.chain(repository.SKELETON, recipe.files())
                upload(self._api, container, WORKSPACE, files, int(time.time()) - 60)
                repository.commit_everything(sandbox)
                if recipe.commands:
                    self._set_up(sandbox, recipe.commands)
                repository.seal(sandbox)
                sandbox.stream.request("hand_over", BULK_SECONDS, folder=WORKSPACE)
                if recipe.commands:
                    self._progress("Saving the environment")
                    saved = self._api.commit(container, IMAGES, volume, changes=f"LABEL {KIND}=environment")
                    image = saved["Id"]
        finally:
            # The cache may remove the volume next, which it cannot while the container holds it.
            with suppress(APIError, OSError):
                self._api.wait(container, timeout=10, condition="removed")
        return {"image": image, "source": recipe.source, "project": recipe.project}

    def _set_up(self, sandbox: Sandbox, commands: tuple[str, ...]) -> None:
        def show(_: int, data: bytes) -> None:
            if lines := data.decode(errors="replace").strip().splitlines():
                self._progress(f"  {lines[-1]}")

        sandbox.run(ADD_USER, SETUP_SECONDS)
        for command in commands:
            self._progress(f"Set-up: {command}")
            if (result := sandbox.run(SETUP_PRELUDE + command, SETUP_SECONDS, show)).code:
                raise SetupFailed(command, result)
        for folder in (HOME, PYCACHE):
            sandbox.stream.request("hand_over", BULK_SECONDS, folder=folder)
