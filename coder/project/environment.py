"""Finds or builds the environment for a tree."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from coder.errors import CoderError, UsageError
from coder.project.network import Egress
from coder.project.project import POLICY_FILE
from coder.project.site import Site
from sandbox.environment import Environment, Recipe, SetupFailed

# A change to one of these, at the root, means that set-up must run again.
MANIFESTS = ("pyproject.toml", "setup.*", "*requirements*", "*.lock", "*-lock.*", "package.json", "Cargo.toml", "go.*")


class Prepared(NamedTuple):
    environment: Environment
    env: Mapping[str, str]  # for every sandbox in it


def prepare_environment(site: Site, tree: str, private_to: str | None = None) -> Prepared:
    """A build that is `private_to` a task is found by no other."""
    policy, view = site.policy, site.view
    hosts: dict[str, str] = {}

    def report(host: str, verdict: str, reason: str) -> None:
        hosts[host] = host if verdict == "allow" else f"{host} (refused: {reason})"

    egress = Egress(policy, site.settings, lambda: policy.setup.network, report)
    recipe = Recipe(
        project=str(site.checkout.git_dir),
        identity=(view.fingerprint, private_to, inputs(site, tree)),
        image=policy.sandbox.image,
        dockerfile=policy.sandbox.dockerfile,
        commands=policy.setup.commands or (),
        source=tree,
        files=lambda: view.files(tree),
        confinement=lambda: site.confinement({}, egress),
    )
    try:
        return Prepared(site.environments.ensure(recipe, lambda snapshot: view.can_build_on(snapshot, tree)), {})
    except SetupFailed as failure:
        log = "\n".join(failure.result.output.splitlines()[-30:])
        raise CoderError(f"{log}\n{failure}\nChange that line of [setup] commands in {POLICY_FILE}.") from failure
    finally:
        if hosts:
            site.progress(f"Set-up asked for: {', '.join(sorted(hosts.values()))}")


def inputs(site: Site, tree: str) -> object:
    """What the built image depends on, besides the commands."""
    sandbox, store = site.policy.sandbox, site.view.store
    dockerfile = sandbox.dockerfile and store.lookup(tree, sandbox.dockerfile)
    if sandbox.dockerfile and not dockerfile:
        raise UsageError(f"The policy's {sandbox.dockerfile} is not in the commit. Commit it, or correct the path.")
    if not site.policy.setup.commands and not dockerfile:
        return None
    root = store.entries(tree)
    manifests = {name: root[name] for name in root if any(fnmatchcase(name, pattern) for pattern in MANIFESTS)}
    return manifests, dockerfile, sandbox.env
