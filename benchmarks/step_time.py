"""Time per step through the installed command, beside a bare `docker exec` in the same run."""

import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import docker

from sandbox import engine
from tests.support.images import base_image
from tests.support.model_server import ModelServer, finish, run
from tests.support.project import Project, remove_environments

STEPS = 50


def coder_steps(folder: Path) -> list[float]:
    """From one request to the next: reply, verdict, command, scan, journal and the next request."""
    with ModelServer() as model:
        model.script(*(run(f"echo {number}") for number in range(STEPS)), finish())
        Project(folder, model.url).fix()
        return [later - earlier for earlier, later in itertools.pairwise(model.arrivals)]


def docker_execs(api: docker.APIClient) -> tuple[list[float], list[float]]:
    container = api.create_container(base_image(api), ["sleep", "600"], network_disabled=True)["Id"]
    by_command, by_api = [], []
    try:
        api.start(container)
        for number in range(STEPS):
            command = ["bash", "-c", f"echo {number}"]
            began = time.monotonic()
            subprocess.run(["docker", "exec", container, *command], check=True, capture_output=True)
            between = time.monotonic()
            api.exec_start(api.exec_create(container, command))
            by_command.append(between - began)
            by_api.append(time.monotonic() - between)
    finally:
        api.remove_container(container, force=True)
    return by_command, by_api


def main() -> None:
    api = engine.connect()
    by_command, by_api = docker_execs(api)
    with tempfile.TemporaryDirectory() as folder:
        step = statistics.median(coder_steps(Path(folder)))
        remove_environments(api, Path(folder).resolve())
    print(f"coder, a whole step      {step * 1000:6.1f} ms")
    for name, times in (("docker exec, the command", by_command), ("docker exec, the API", by_api)):
        median = statistics.median(times)
        print(f"{name:<24} {median * 1000:6.1f} ms   step / exec = {step / median:.2f}")


if __name__ == "__main__":
    main()
