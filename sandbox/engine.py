"""The connection to Docker, and the labels by which coder knows what it made."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import docker
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, NotFound
from docker.utils.config import find_config_file
from requests import RequestException

from sandbox.errors import EngineUnavailable, SandboxError

KIND = "dev.coder.kind"
OWNER = "dev.coder.owner"
API_SECONDS = 600


def how_to_get_an_engine(error: Exception) -> str:
    if "Permission denied" in str(error):
        return "Your user may not open its socket. Run `sudo usermod -aG docker $USER`, then log in again."
    if sys.platform == "darwin":
        return "Start Docker Desktop or Colima, or install one: https://docs.docker.com/get-started/get-docker/"
    return "Start it with `sudo systemctl start docker`, or install it: https://docs.docker.com/engine/install/"


def chosen_engine() -> str:
    """Names it for a message. docker-py would take an unknown context to mean the default socket."""
    if host := os.environ.get("DOCKER_HOST"):
        return host
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name() or "default"
    # With no settings file, docker-py looks for contexts in the working folder, which is the project's.
    if name != "default" and not (find_config_file() and (context := ContextAPI.get_context(name)) and context.Host):
        raise EngineUnavailable(
            f"The Docker context {name!r} was not found, and coder uses no other engine in its place.\n"
            "Pick one from `docker context ls` with `docker context use NAME`, and check DOCKER_CONTEXT."
        )
    return f"the Docker context {name!r}"


def connect() -> docker.APIClient:
    where = "the current Docker context"
    try:
        where = chosen_engine()
        return docker.from_env(timeout=API_SECONDS).api
    except (DockerException, RequestException) as error:
        raise EngineUnavailable(
            f"No Docker engine answers at {where}, and coder runs nothing outside a sandbox.\n"
            + how_to_get_an_engine(error)
        ) from error


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise SandboxError(f"Docker could not {doing}: {error.explanation}\nRun `coder doctor`.") from error
    except (DockerException, RequestException) as error:
        raise EngineUnavailable(
            f"The Docker engine stopped answering when asked to {doing}.\n{how_to_get_an_engine(error)}"
        ) from error


def owned(kind: str) -> dict[str, str]:
    return {KIND: kind, OWNER: f"{socket.gethostname()}:{os.getpid()}"}


def owner_is_dead(labels: dict[str, str]) -> bool:
    """Only a process of this machine can be known to be dead."""
    host, _, pid = labels.get(OWNER, "").rpartition(":")
    if host != socket.gethostname() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def discard_container(api: docker.APIClient, container: str) -> None:
    with suppress(DockerException, RequestException):
        api.remove_container(container, v=True, force=True)


def abandoned_containers(api: docker.APIClient, label: str = OWNER) -> Iterator[str]:
    """Not a user's container that merely inherits the labels of an image that coder saved."""
    for container in api.containers(all=True, filters={"label": label, "status": "created"}):
        if owner_is_dead(labels := container["Labels"]):
            with suppress(NotFound):
                inherited = api.inspect_image(container["ImageID"])["Config"].get("Labels") or {}
                if any(labels.get(name) != inherited.get(name) for name in (KIND, OWNER)):
                    yield container["Id"]


def sweep(api: docker.APIClient) -> None:
    """Remove what a killed process made and never started. A started container ends with its stream."""
    with suppress(DockerException, RequestException):
        for container in abandoned_containers(api):
            discard_container(api, container)
