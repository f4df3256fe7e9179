"""Makes sandboxes for one base tree under one policy."""

from itertools import chain

from coder.home import state_folder
from coder.project.environment import prepare_environment
from coder.project.includes import included_files, included_paths
from coder.project.network import Egress
from coder.project.site import Site
from coder.proposal.ignores import Ignores
from coder.proposal.scopes import read_only_scopes
from sandbox.cache import cache_key
from sandbox.launch import DraftPlan, launch
from sandbox.session import Sandbox


class Workbench:
    def __init__(self, site: Site, base_tree: str) -> None:
        """Builds the environment unless it is cached, so a failed set-up ends here."""
        self.site = site
        self.view = site.view
        self.base_tree = base_tree
        self._prepared = prepare_environment(site, base_tree)
        self._included = included_paths(site.checkout, site.view, base_tree, site.policy.paths.include)
        self.ignores = Ignores(site.view.store, base_tree, self._included)

    def launch(self, tree: str, egress: Egress | None = None) -> Sandbox:
        site, (environment, env) = self.site, self._prepared
        snapshot = environment.source
        memo = state_folder("scopes") / cache_key(snapshot, site.policy.paths.model_dump())
        plan = DraftPlan(
            files=lambda: chain(self.view.delta(snapshot, tree), included_files(site.checkout, self._included)),
            base=list(self.view.delta(snapshot, self.base_tree)),
            read_only=read_only_scopes(self.view, tree, snapshot, memo),
        )
        overlay = site.settings.draft == "overlay"
        return launch(site.api, environment, plan, site.confinement(env, egress), overlay=overlay)
