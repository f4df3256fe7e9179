"""Proves that the cluster enforces the network policy, which it accepts even if nothing does."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from sandbox.errors import SandboxError, SandboxLost
from sandbox.guest.pod import REACHED, UNREACHED
from sandbox.kubernetes.channel import output_of
from sandbox.kubernetes.cluster import Cluster, cluster_errors
from sandbox.kubernetes.pods import CANARY, RELAY, Pods, program

WITNESS_ATTEMPTS = 8
ADVICE = "Apply deploy/kubernetes/network-policy.yaml, and use a network plugin that enforces NetworkPolicy."


@dataclass(frozen=True)
class Canary:
    """`witness` is a pod that may connect. Without it, a dead canary would pass for an isolated sandbox."""

    cluster: Cluster
    pod: str
    witness: str

    def require_unreachable_from(self, sandbox: str) -> None:
        address = self.cluster.await_running(self.pod, CANARY)
        self.cluster.await_running(self.witness, CANARY)
        self._require_listening(address)
        if self._reaches(sandbox, RELAY, address):
            raise SandboxError(
                f"coder refuses this cluster: a sandbox in the namespace {self.cluster.namespace} "
                f"can reach other pods.\n{ADVICE}"
            )
        self._require_listening(address)

    def _require_listening(self, address: str) -> None:
        for _ in range(WITNESS_ATTEMPTS):
            if self._reaches(self.witness, CANARY, address):
                return
            self.cluster.await_running(self.pod, CANARY)
            time.sleep(0.5)
        raise SandboxError(
            "coder refuses this cluster: its canary pod answers nobody, so it cannot show that sandboxes are isolated."
            f"\n{ADVICE}"
        )

    def _reaches(self, pod: str, container: str, address: str) -> bool:
        with cluster_errors("test the network"):
            result = output_of(self.cluster.execute(pod, container, program("probe", address)))
        if result not in (REACHED, UNREACHED):
            raise SandboxLost(f"The test of the network gave no result in the pod {pod}.")
        return result == REACHED


@contextmanager
def canary(cluster: Cluster, pods: Pods) -> Iterator[Canary]:
    with ExitStack() as running:

        def start() -> str:
            running.callback(cluster.discard, pod := cluster.create(pods.canary()))
            return pod

        yield Canary(cluster, start(), start())
