"""One namespace of a cluster, through the official client."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from kubernetes.client import ApiClient, ApiException, Configuration, CoreV1Api, V1Pod
from kubernetes.client.exceptions import NotFoundException
from kubernetes.config import load_kube_config
from kubernetes.config.config_exception import ConfigException
from kubernetes.stream import stream
from urllib3.exceptions import HTTPError
from websocket import WebSocket, WebSocketException
from yaml import YAMLError

from sandbox.engine import KIND
from sandbox.errors import EngineUnavailable, SandboxError, SandboxLost
from sandbox.kubernetes.pods import CANARY, SANDBOX, Manifest

API_SECONDS = 30
START_SECONDS = 600
POLL_SECONDS = 0.2
PULL_FAILURES = ("ImagePullBackOff", "InvalidImageName")


class ImageUnavailable(SandboxError):
    """A node cannot pull the sandbox's image."""


@contextmanager
def cluster_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        reason = str(error.reason)
        with suppress(ValueError, TypeError, KeyError):
            reason = json.loads(error.body or "")["message"]
        raise SandboxError(
            f"The cluster could not {doing}: {reason}\n"
            "Check [kubernetes] in your settings, and that the manifests in deploy/kubernetes are applied."
        ) from error
    except (HTTPError, WebSocketException, OSError) as error:
        raise EngineUnavailable(
            f"The cluster did not answer when asked to {doing}: {error}\nCheck that `kubectl version` reaches it."
        ) from error


class Cluster:
    def __init__(self, context: str | None, namespace: str) -> None:
        configuration = Configuration()
        try:
            load_kube_config(context=context, client_configuration=configuration)
        except (ConfigException, YAMLError, OSError) as error:
            raise EngineUnavailable(
                f"No cluster could be chosen: {error}\nCheck KUBECONFIG, and `context` in your [kubernetes] settings."
            ) from error
        if urlsplit(configuration.host).hostname in ("localhost", "127.0.0.1", "::1"):
            configuration.proxy = None  # as with kubectl: a company's proxy cannot reach this machine
        self._client = ApiClient(configuration)
        self._api = CoreV1Api(self._client)
        self.namespace = namespace

    def create(self, manifest: Manifest) -> str:
        with cluster_errors("create a pod"):
            pod = self._api.create_namespaced_pod(self.namespace, V1Pod(**manifest), _request_timeout=API_SECONDS)
        return str(pod.to_dict()["metadata"]["name"])

    def discard(self, pod: str) -> None:
        """If this fails, the pod still ends by itself."""
        with suppress(ApiException, HTTPError):
            self._api.delete_namespaced_pod(pod, self.namespace, _request_timeout=API_SECONDS)

    def sweep(self) -> None:
        """Remove the records of ended pods, which a killed process leaves."""
        with cluster_errors("remove ended pods"):
            self._api.delete_collection_namespaced_pod(
                self.namespace,
                label_selector=f"{KIND} in ({SANDBOX},{CANARY})",
                field_selector="status.phase!=Pending,status.phase!=Running",
                _request_timeout=API_SECONDS,
            )

    def await_running(self, pod: str, *containers: str) -> str:
        """Returns the pod's address."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            status = self._status(pod)
            found = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
            states = {container["name"]: container["state"] for container in found}
            if "podIP" in status and all("running" in states.get(name, ()) for name in containers):
                return str(status["podIP"])
            waits = [state["waiting"] for state in states.values() if "waiting" in state]
            if failure := next((wait for wait in waits if wait.get("reason") in PULL_FAILURES), None):
                raise ImageUnavailable(
                    f"The cluster cannot pull the sandbox's image: {failure.get('message')}\n"
                    "Check `registry` and `pull_secrets` in your [kubernetes] settings, and run the command again."
                )
            ends = {name: state["terminated"] for name, state in states.items() if "terminated" in state}
            if status["phase"] in ("Failed", "Succeeded") or any(name in ends for name in containers):
                failed = [f"{name}: {end.get('message') or end.get('reason')}" for name, end in ends.items()]
                raise SandboxLost(f"The pod {pod} ended as it started: {status.get('message') or ', '.join(failed)}.")
            if time.monotonic() > deadline:
                reasons = [item["message"] for item in (*status.get("conditions", ()), *waits) if "message" in item]
                raise SandboxError(
                    f"The pod {pod} did not start in {START_SECONDS} s: {'; '.join(reasons)}\n"
                    f"See `kubectl get events -n {self.namespace}`."
                )
            time.sleep(POLL_SECONDS)

    def execute(self, pod: str, container: str, command: list[str]) -> WebSocket:
        """Each message starts with the number of a standard stream."""
        # `stream` rewires the client that it is given, so that one is shared with nobody.
        api = CoreV1Api(ApiClient(self._client.configuration))
        pipes = {"stdin": True, "stdout": True, "stderr": True}
        try:
            session = stream(
                api.connect_get_namespaced_pod_exec,
                pod,
                self.namespace,
                container=container,
                command=command,
                _preload_content=False,
                **pipes,
            )
        except ApiException:
            self._status(pod)  # a pod that is gone is a loss, and no fault of the settings
            with cluster_errors("run a program in a pod"):
                raise
        connection: WebSocket = session.sock
        connection.settimeout(API_SECONDS)
        return connection

    def _status(self, pod: str) -> dict[str, Any]:
        with cluster_errors("look at a pod"):
            with suppress(NotFoundException):
                found = self._api.read_namespaced_pod(pod, self.namespace, _request_timeout=API_SECONDS)
                record = self._client.sanitize_for_serialization(found)
                if "deletionTimestamp" not in record["metadata"]:
                    return dict(record["status"])
            raise SandboxLost(f"The pod {pod} was deleted.")
