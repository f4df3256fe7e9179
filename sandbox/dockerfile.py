"""Builds a project's own Dockerfile, and takes back the layers of a build that does not finish."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

import docker
from docker.errors import APIError

from sandbox.build_context import Build
from sandbox.engine import KIND
from sandbox.errors import SandboxError
from sandbox.records import FileRecord, archive

CANCEL_SECONDS = 10


class ParentMissing(SandboxError):
    """The image in a FROM line could not be pulled."""


class BuildLog:
    """Keeps the end of the builder's output, and learns from it which images this build made."""

    def __init__(self) -> None:
        self.tail = ""
        self.made: list[str] = []
        self.at_from = False
        self._borrowed = True

    def add(self, text: str) -> None:
        self.tail = (self.tail + text)[-3000:]
        if step := re.match(r"Step \d+/\d+ : (\w+)", text):
            self.at_from = self._borrowed = step[1].upper() == "FROM"
        elif text == " ---> Using cache\n":
            self._borrowed = True
        elif not self._borrowed and (image := re.fullmatch(r" ---> ([0-9a-f]{12})\n", text)):
            self.made.append(image[1])


def build_dockerfile(
    api: docker.APIClient, files: Iterable[FileRecord], build: Build, tag: str, progress: Callable[[str], None]
) -> str:
    """The id of the image."""
    progress(f"Building {build.path}")
    log = BuildLog()
    try:
        events = api.build(
            fileobj=archive(build.select(files)),  # type: ignore[arg-type]  # any iterable is streamed
            custom_context=True,
            dockerfile=build.path_in_context,
            buildargs=dict(build.arguments),
            target=build.target,
            tag=tag,
            labels={KIND: "environment"},
            forcerm=True,
            rm=True,
            decode=True,
        )
        # The engine stops building when the connection goes.
        with closing(events):
            for event in events:
                if "error" in event:
                    failure = ParentMissing if log.at_from else SandboxError
                    raise failure(f"{log.tail}\n{describe_failure(build, event['error'])}")
                log.add(text := event.get("stream", ""))
                if text.strip():
                    progress(f"  {text.strip().splitlines()[-1]}")
    except BaseException as error:
        with suppress(APIError, OSError):
            discard_layers(api, log.made)
        if isinstance(error, APIError) and error.is_client_error():  # the engine could not parse it
            raise SandboxError(describe_failure(build, error.explanation)) from error
        raise
    return str(api.inspect_image(tag)["Id"])


def describe_failure(build: Build, reason: object) -> str:
    return (
        f"{build.path} did not build: {reason}\n"
        "Fix it and commit it. If it needs BuildKit, build it yourself and name the result as [sandbox] image."
    )


def discard_layers(api: docker.APIClient, images: list[str]) -> None:
    deadline = time.monotonic() + CANCEL_SECONDS
    for image in reversed(images):
        # A cancelled step's container holds its image for a moment.
        while api.containers(all=True, filters={"ancestor": image}) and time.monotonic() < deadline:
            time.sleep(0.05)
        # A step's own output can pass for the builder's, and name any image.
        if not api.inspect_image(image)["RepoTags"]:
            api.remove_image(image, noprune=True)
