"""What every sandbox of one task is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import docker

from coder.home import state_folder
from coder.journal.events import Judged
from coder.project.network import Egress
from coder.project.proxy_settings import proxy_settings
from coder.proposal.checkout import Checkout
from coder.proposal.view import View
from coder.settings import Settings
from policies.schema import Policy
from sandbox import engine
from sandbox.containers import Confinement
from sandbox.environment import Environments
from sandbox.guest.layout import PROXY_PORT


@dataclass(frozen=True)
class Site:
    checkout: Checkout
    view: View
    policy: Policy
    settings: Settings
    progress: Callable[[str], None]
    setup_attempts: list[Judged] = field(default_factory=list)  # they wait here for a task to journal them

    @cached_property
    def api(self) -> docker.APIClient:
        return engine.connect()

    @cached_property
    def environments(self) -> Environments:
        return Environments(self.api, state_folder("locks"), self.progress, self.settings.base_image)

    def confinement(self, env: Mapping[str, str], egress: Egress | None) -> Confinement:
        """With no egress there is not even a proxy to ask. The policy's variables win over `env`."""
        limits = self.policy.sandbox
        offline = Confinement(limits.memory, limits.cpus, limits.pids, {**env, **limits.env})
        if egress is None:
            return offline
        proxy_env, files = proxy_settings()
        return replace(offline, env={**proxy_env, **offline.env}, files=files, ports={PROXY_PORT: egress.serve})
