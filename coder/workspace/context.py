"""What every sandbox of one task is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import docker

from coder.core.events import PolicyDecided
from coder.core.frontend import Frontend, SetupProgress
from coder.credentials.client import Credentials
from coder.git.checkout import Checkout
from coder.git.visible_tree import VisibleTree
from coder.system.home import state_folder
from coder.system.settings import Settings
from coder.workspace.granted import Granted, grant, localise, variables
from coder.workspace.network import Egress
from coder.workspace.proxy_settings import proxy_settings
from policies.resolved import Policy
from sandbox import engine
from sandbox.cancellation import raise_if_cancelled
from sandbox.containers import Confinement
from sandbox.environment import Environments
from sandbox.guest.layout import PROXY_PORT
from sandbox.progress import Detail


@dataclass(frozen=True)
class SandboxContext:
    checkout: Checkout
    view: VisibleTree
    policy: Policy
    settings: Settings
    frontend: Frontend
    credentials: Credentials | None = None  # the task's; without a task, the context has its own
    setup_attempts: list[PolicyDecided] = field(default_factory=list)  # they wait here for a task to journal them

    @cached_property
    def api(self) -> docker.APIClient:
        return engine.connect()

    @cached_property
    def environments(self) -> Environments:
        mirror, cache_bytes = self.settings.base_image, self.settings.cache_gb * 1e9
        return Environments(self.api, state_folder("locks"), self.progress, mirror, cache_bytes)

    @cached_property
    def _credentials(self) -> Credentials:
        return self.credentials or Credentials(self.settings)

    def progress(self, text: str) -> None:
        raise_if_cancelled()
        self.frontend.notify(SetupProgress(str(text), isinstance(text, Detail)))

    def granted(self, names: Sequence[str]) -> list[Granted]:
        return grant(names, self.policy, self._credentials) if names else []

    def confinement(self, env: Mapping[str, str], egress: Egress | None) -> Confinement:
        """With no egress there is not even a proxy to ask. The policy's variables win over `env`."""
        limits = self.policy.sandbox
        offline = Confinement(limits.memory, limits.cpus, limits.pids, {**env, **limits.env})
        if egress is None:
            return offline
        proxy_env, files = proxy_settings()
        ports = {PROXY_PORT: egress.serve}
        if granted := self.granted(egress.services):
            from coder.workspace.relay import Relay

            del proxy_env["YARN_HTTP_PROXY"]  # Yarn would make no exception for a service's loopback address
            for service in granted:
                ports[service.port] = Relay(service, granted, self._credentials, egress, self.progress).serve
        env = variables(granted) | {name: localise(value, granted) for name, value in offline.env.items()}
        return replace(offline, env=proxy_env | env, files=files, ports=ports)
