"""A companion container on a sandbox's loopback. Its own guest is its lifeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import docker
from docker.errors import APIError

from sandbox.containers import MAX_WRITTEN_FILE, Confinement, attached_guest, create_companion
from sandbox.engine import engine_errors
from sandbox.errors import FileProblem, SandboxError
from sandbox.session import REQUEST_SECONDS, Sandbox
from sandbox.stream import Stream


@dataclass(frozen=True)
class Companion:
    image: str
    runtime: str
    argv: Sequence[str]
    user: str
    folder: str
    env: Mapping[str, str]
    port: int | None
    ready: str | None
    timeout: float


class ServiceFailed(SandboxError):
    def __init__(self, setting: str, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.setting = setting  # the likeliest cause: "command", "port", "ready" or "user"
        self.log = log


def start_companion(api: docker.APIClient, sandbox: Sandbox, companion: Companion, limits: Confinement) -> None:
    """Returns once it is ready, and it then ends with the sandbox. Raises ServiceFailed."""
    sandbox.stream.request("share_loopback", REQUEST_SECONDS)
    with engine_errors("start a service"):
        container = create_companion(
            api, companion.image, companion.runtime, limits, sandbox.container, companion.user, companion.folder
        )
        try:
            with attached_guest(api, container, {}) as stream:
                _serve(stream, companion)
        except FileProblem as error:
            raise ServiceFailed("command", str(error)) from error
        except APIError as error:
            if "unable to find" not in str(error.explanation):  # a user or group
                raise
            raise ServiceFailed("user", str(error.explanation)) from error
    sandbox.companions.append(stream)


def _serve(stream: Stream, companion: Companion) -> None:
    reply, log = stream.request(
        "serve",
        companion.timeout + REQUEST_SECONDS,
        argv=list(companion.argv),
        env=dict(companion.env),
        port=companion.port,
        ready=companion.ready,
        timeout=companion.timeout,
        max_file=MAX_WRITTEN_FILE,
    )
    if reply.get("setting"):
        raise ServiceFailed(str(reply["setting"])[:20], str(reply.get("reason"))[:500], log.decode(errors="replace"))
