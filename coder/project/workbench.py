"""Makes sandboxes for one base commit under one policy."""

from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain

from coder.errors import CoderError, UsageError
from coder.home import state_folder
from coder.project.includes import included_files, included_paths
from coder.project.network import Egress
from coder.project.project import POLICY_FILE
from coder.project.proxy_settings import proxy_settings
from coder.proposal.checkout import Checkout
from coder.proposal.ignores import Ignores
from coder.proposal.objects import ObjectStore
from coder.proposal.scopes import read_only_scopes
from coder.proposal.view import View
from coder.settings import Settings
from policies.paths import PathRules
from policies.schema import Policy
from sandbox import engine
from sandbox.cache import cache_key
from sandbox.containers import Confinement
from sandbox.environment import Environment, Environments, Recipe, SetupFailed
from sandbox.guest.layout import PROXY_PORT
from sandbox.launch import DraftPlan, launch
from sandbox.session import Sandbox

# A change to one of these, at the root, means that set-up must run again.
MANIFESTS = (
    "pyproject.toml",
    "setup.*",
    "*requirements*",
    "*.lock",
    "*-lock.*",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "go.sum",
)


class Workbench:
    def __init__(
        self,
        checkout: Checkout,
        store: ObjectStore,
        base_tree: str,
        policy: Policy,
        settings: Settings,
        progress: Callable[[str], None],
    ) -> None:
        """Builds the environment unless it is cached, so a failed set-up ends here."""
        self.view = View(store, PathRules(policy.paths))
        self.base_tree = base_tree
        self._checkout = checkout
        self._policy = policy
        self.settings = settings
        self._progress = progress
        self._api = engine.connect()
        self._environment = self._prepare()
        self._included = included_paths(checkout, self.view, base_tree, policy.paths.include)
        self.ignores = Ignores(store, base_tree, self._included)

    def launch(self, tree: str, egress: Egress | None = None) -> Sandbox:
        """With no egress there is not even a proxy to ask."""
        snapshot = self._environment.source
        memo = state_folder("scopes") / cache_key(snapshot, self._policy.paths.model_dump())
        plan = DraftPlan(
            files=lambda: chain(self.view.delta(snapshot, tree), included_files(self._checkout, self._included)),
            base=list(self.view.delta(snapshot, self.base_tree)),
            read_only=read_only_scopes(self.view, tree, snapshot, memo),
        )
        overlay = self.settings.draft == "overlay"
        return launch(self._api, self._environment, plan, self._confinement(egress), overlay=overlay)

    def _confinement(self, egress: Egress | None) -> Confinement:
        limits = self._policy.sandbox
        offline = Confinement(limits.memory, limits.cpus, limits.pids, limits.env)
        if egress is None:
            return offline
        env, files = proxy_settings()
        return replace(offline, env=env | limits.env, files=files, ports={PROXY_PORT: egress.serve})

    def _prepare(self) -> Environment:
        policy = self._policy
        hosts: dict[str, str] = {}

        def report(host: str, verdict: str, reason: str) -> None:
            hosts[host] = host if verdict == "allow" else f"{host} (refused: {reason})"

        egress = Egress(policy, self.settings, lambda: policy.setup.network, report)
        recipe = Recipe(
            project=str(self._checkout.git_dir),
            identity=(self.view.rules.fingerprint, self._inputs()),
            image=policy.sandbox.image,
            dockerfile=policy.sandbox.dockerfile,
            commands=policy.setup.commands or (),
            source=self.base_tree,
            files=lambda: self.view.files(self.base_tree),
            confinement=lambda: self._confinement(egress),
        )
        environments = Environments(self._api, state_folder("locks"), self._progress, self.settings.base_image)
        try:
            return environments.ensure(recipe, self._can_build_on)
        except SetupFailed as failure:
            log = "\n".join(failure.result.output.splitlines()[-30:])
            raise CoderError(
                f"{log}\n{failure} No model was called.\nChange that line of [setup] commands in {POLICY_FILE}."
            ) from failure
        finally:
            if hosts:
                self._progress(f"Set-up asked for: {', '.join(sorted(hosts.values()))}")

    def _can_build_on(self, snapshot: str) -> bool:
        """Not if a file may have been moved into hiding since: the snapshot would still show it."""
        if not self.view.store.resolve(snapshot):
            return False
        changes = list(self.view.store.changes(snapshot, self.base_tree))
        newly_hidden = any(new and not self.view.shows(path) for path, _, new in changes)
        return not (newly_hidden and any(old and self.view.shows(path) for path, old, _ in changes))

    def _inputs(self) -> object:
        """What the built image depends on, besides the commands."""
        sandbox, store = self._policy.sandbox, self.view.store
        dockerfile = sandbox.dockerfile and store.lookup(self.base_tree, sandbox.dockerfile)
        if sandbox.dockerfile and not dockerfile:
            raise UsageError(f"The policy's {sandbox.dockerfile} is not in the commit. Commit it, or correct the path.")
        if not self._policy.setup.commands and not dockerfile:
            return None
        root = store.entries(self.base_tree)
        manifests = {name: root[name] for name in root if any(fnmatchcase(name, pattern) for pattern in MANIFESTS)}
        return manifests, dockerfile, sandbox.env
