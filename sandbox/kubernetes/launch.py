"""Starts a sandbox in a pod, on a copy of the snapshot."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from sandbox.containers import Confinement, begin_session
from sandbox.environment import Environment
from sandbox.errors import SandboxLost
from sandbox.guest.layout import ABSENT
from sandbox.guest.pod import GUEST, KEEPER
from sandbox.kubernetes.channel import PodStream
from sandbox.kubernetes.cluster import Cluster, ImageUnavailable
from sandbox.kubernetes.image import Images
from sandbox.kubernetes.isolation import canary
from sandbox.kubernetes.pods import DELTA, RELAY, SANDBOX, Pods, program
from sandbox.launch import BehindBase, DraftPlan
from sandbox.records import FileRecord
from sandbox.session import Sandbox

RETRIES = 2


@dataclass
class PodLauncher:
    cluster: Cluster
    images: Images
    runtime_class: str | None
    pull_secrets: Sequence[str]
    _isolation_shown: bool = False

    def launch(self, environment: Environment, plan: DraftPlan, limits: Confinement) -> Sandbox:
        """A pod that is evicted as it starts is replaced."""
        if not self._isolation_shown:
            self.cluster.sweep()
        pods = Pods(self.images.ensure(environment), self.runtime_class, self.pull_secrets)
        start = partial(self._start, pods, environment, plan, limits)
        try:
            for _ in range(RETRIES):
                with suppress(SandboxLost):
                    return start()
            return start()
        except ImageUnavailable:
            self.images.forget(environment)  # the registry may have dropped it
            raise

    def _start(self, pods: Pods, environment: Environment, plan: DraftPlan, limits: Confinement) -> Sandbox:
        cluster = self.cluster
        has_delta = any(plan.records())
        with ExitStack() as on_failure, ExitStack() as canaries:
            pod = cluster.create(
                pods.sandbox(limits, plan.read_only, has_home=environment.has_home, has_delta=has_delta)
            )
            on_failure.callback(cluster.discard, pod)
            test = None if self._isolation_shown else canaries.enter_context(canary(cluster, pods))
            if has_delta:
                self._apply_delta(pod, plan)
            cluster.await_running(pod, SANDBOX, RELAY)
            session = cluster.execute(pod, RELAY, program("relay", GUEST, KEEPER))
            stream = PodStream(session, limits.ports, partial(cluster.discard, pod))
            on_failure.callback(stream.close)
            if test:
                test.require_unreachable_from(pod)
                self._isolation_shown = True
            sandbox = begin_session(stream, pod, limits)
            on_failure.pop_all()
        return BehindBase(stream, pod) if plan.base else sandbox

    def _apply_delta(self, pod: str, plan: DraftPlan) -> None:
        """No command runs in this container, so its relay can live beside its guest."""
        self.cluster.await_running(pod, DELTA)
        with Sandbox(PodStream(self.cluster.execute(pod, DELTA, program("relay", GUEST)), {}), pod) as helper:
            for record in plan.records():
                helper.put(FileRecord(record.path, ABSENT))
            for record in plan.records():
                if record.mode != ABSENT:
                    helper.put(record)
