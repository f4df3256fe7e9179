"""An environment: an image with the project's dependencies, and a snapshot volume with its visible files."""

import itertools
import json
import os
import shlex
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from sandbox import repository
from sandbox.base_image import FailedPulls, ensure_base_image, pull
from sandbox.build_context import Build
from sandbox.cache import CachedVolume, Facts, VolumeCache, cache_key
from sandbox.containers import PYCACHE, Confinement, create_guest, start_guest, upload, volume_mount
from sandbox.dockerfile import ParentMissing, build_dockerfile
from sandbox.engine import KIND, engine_errors, owned
from sandbox.errors import SandboxError
from sandbox.guest.layout import HOME, USER_ID, WORKSPACE
from sandbox.records import FileRecord
from sandbox.runtime import RECIPE_VERSION, fill_runtime
from sandbox.session import BULK_SECONDS, Completed, Sandbox

LAYOUT_VERSION = 3
IMAGES = "coder-env"  # tagged with the name of their snapshot
SETUP_SECONDS = 3600
TRIAL_SECONDS = 180
KEPT_TRIAL_OUTPUT = 600
SHOWN_COMMAND = 100  # the consent and a failure show all of it
# Set-up is root in the sandbox user's folder. Git is told so in a file, because build tools drop its variables.
ADD_USER = f"""
grep -q '^[^:]*:[^:]*:{USER_ID}:' /etc/passwd || echo agent:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh >> /etc/passwd
mkdir -p {HOME}
printf '[safe]\\ndirectory = *\\n' >> {HOME}/.gitconfig
"""
SETUP_PRELUDE = """export DEBIAN_FRONTEND=noninteractive PIP_ROOT_USER_ACTION=ignore PIP_NO_CACHE_DIR=1
export UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1
mkdir -p /var/tmp && export TMPDIR=/var/tmp
set -e
"""
TRIAL_PRELUDE = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY\n"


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
    # Each is tried when a build starts, so never on a warm start. Without its registry, the base image stands in.
    preferred_image: str | None = None
    preferred_build: Build | None = None
    path: tuple[str, ...] = ()  # folders that come before the image's own PATH
    trials: Mapping[str, str] = field(default_factory=dict)  # by name; they run after the commands, and may fail
    trial_env: Mapping[str, str] = field(default_factory=dict)

    def key(self, image: str) -> str:
        start = (image, self.dockerfile, self.preferred_image, self.preferred_build)
        return cache_key(LAYOUT_VERSION, self.project, self.identity, start, self.commands, self.path, self.trials)


@dataclass(frozen=True)
class Environment:
    image: str
    runtime: str
    snapshot: CachedVolume
    source: str
    base_image: str
    has_home: bool  # only the base image, or one that went through set-up, has folders for the sandbox user
    path: str = ""  # the PATH that the recipe asked for, if it added to the image's
    failed_trials: Mapping[str, str] = field(default_factory=dict)  # the end of each one's output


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
            return ensure_base_image(self._api, self._mirror, self._progress, FailedPulls(self._cache.locks))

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
                recipe.key(image),
                lambda volume: self._build(recipe, image, runtime, volume),
                lambda facts: knows_source(facts["source"]) and self._has_image(facts["image"]),
            )
        image = snapshot.facts["image"]
        has_home = bool(recipe.commands) or image == base_image
        source, path, failed = (snapshot.facts[name] for name in ("source", "path", "failed_trials"))
        return Environment(image, runtime, snapshot, source, base_image, has_home, path, json.loads(failed))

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

    def _starting_image(self, recipe: Recipe, image: str, volume: str) -> str:
        tag = f"{IMAGES}:{volume}-dockerfile"
        if recipe.dockerfile:
            return build_dockerfile(self._api, recipe.files(), Build(recipe.dockerfile), tag, self._progress)
        if recipe.preferred_build:
            try:
                return build_dockerfile(self._api, recipe.files(), recipe.preferred_build, tag, self._progress)
            except ParentMissing:
                self._progress(f"The image that {recipe.preferred_build.path} starts from could not be pulled.")
        elif recipe.preferred_image:
            try:
                return self._image_id(recipe.preferred_image)
            except SandboxError as failure:
                self._progress(str(failure))
        else:
            return image
        self._progress("Using the base image instead, with toolchains from its packages")
        return image

    def _search_path(self, image: str, folders: tuple[str, ...]) -> str:
        variables = dict(item.partition("=")[::2] for item in self._api.inspect_image(image)["Config"].get("Env") or ())
        return ":".join([*folders, variables.get("PATH", f"/usr/local/bin:/usr/sbin:/sbin:{os.defpath}")])

    def _build(self, recipe: Recipe, image: str, runtime: str, volume: str) -> Facts:
        image = self._starting_image(recipe, image, volume)
        path = self._search_path(image, recipe.path) if recipe.path else ""
        failed: dict[str, str] = {}
        self._progress("Copying the project's visible files")
        limits = recipe.confinement()
        if path:
            limits = replace(limits, env={"PATH": path, **limits.env})
        container = create_guest(
            self._api, image, runtime, limits, mounts=[volume_mount(WORKSPACE, volume)], installer=True
        )
        try:
            with start_guest(self._api, container, limits) as sandbox:
                files = itertools.chain(repository.SKELETON, recipe.files())
                upload(self._api, container, WORKSPACE, files, int(time.time()) - 60)
                repository.commit_everything(sandbox)
                if recipe.commands:
                    failed = self._set_up(sandbox, recipe)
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
        facts = {"image": image, "source": recipe.source, "project": recipe.project}
        return facts | {"path": path, "failed_trials": json.dumps(failed)}

    def _set_up(self, sandbox: Sandbox, recipe: Recipe) -> dict[str, str]:
        """Returns the trials that failed."""

        def show(_: int, data: bytes) -> None:
            if lines := data.decode(errors="replace").strip().splitlines():
                self._progress(f"  {lines[-1]}")

        sandbox.run(ADD_USER, SETUP_SECONDS)
        for command in recipe.commands:
            self._progress(f"Set-up: {textwrap.shorten(command, SHOWN_COMMAND, placeholder=' ...')}")
            if (result := sandbox.run(SETUP_PRELUDE + command, SETUP_SECONDS, show)).code:
                raise SetupFailed(command, result)
        failed = {}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in recipe.trial_env.items())
        for name, trial in recipe.trials.items():
            self._progress(f"Trying that the tests start: {name}")
            result = sandbox.run(TRIAL_PRELUDE + exports + trial, TRIAL_SECONDS, show)
            if result.code and result.stopped != "timeout":
                failed[name] = result.output[-KEPT_TRIAL_OUTPUT:]
        for folder in (HOME, PYCACHE):
            sandbox.stream.request("hand_over", BULK_SECONDS, folder=folder)
        return failed
