"""Finds or builds the environment for a tree."""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from typing import NamedTuple

from coder.core.errors import CoderError
from coder.git.visible_tree import VisibleTree
from coder.workspace.context import SandboxContext
from coder.workspace.granted import localise, variables
from coder.workspace.network import Egress
from coder.workspace.setup import scripts
from coder.workspace.setup.hooks import INSTALL_HOOKS, installer_files
from coder.workspace.setup.indexes import addresses_to_mask, index_settings
from coder.workspace.setup.inputs import changed_inputs
from coder.workspace.setup.mirrors import mirror_settings
from coder.workspace.setup.plan import SetupPlan, detect
from coder.workspace.setup.rust import FORGET_CARGO_ADDRESSES
from coder.workspace.setup_failure import explain, likeliest_cause
from coder.workspace.setup_network import setup_network
from coder.workspace.toolchain import path_for, toolchain_for
from sandbox.containers import Confinement
from sandbox.environment import Carried, Environment, Recipe
from sandbox.setup_commands import SETUP_BEGAN, SetupFailed, Step
from sandbox.toolchain import ToolsUnavailable

BUILD_TOOLS = "/opt/build-tools"
KEEP_BUILD_TOOLS = f"python3 {scripts.FOLDER}/build_tools.py {BUILD_TOOLS} || true"
RENEW_COPIES = f"python3 {scripts.FOLDER}/renew_copies.py {SETUP_BEGAN}"
KEEPS_OLD_COPIES = re.compile(r"\b(poetry|pdm|pipenv) +(install|sync)\b|uv_install\.py (?!--linters)")
OFFLINE_ENV = {
    "PYTHONPATH": BUILD_TOOLS,
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as whether to isolate
    "UV_OFFLINE": "1",
    "UV_NO_BUILD_ISOLATION": "1",
    "npm_config_offline": "true",
}


def script_files() -> dict[str, bytes]:
    return {f"{scripts.FOLDER}/{name}": resources.files(scripts).joinpath(name).read_bytes() for name in scripts.NAMES}


KEPT_LOG = 20_000
DOWNLOADED = ("node_modules/", ".venv/", "vendor/")  # no rebuild could fetch them again


class SetupError(CoderError):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log[-KEPT_LOG:]  # with the addresses of indexes masked


class Prepared(NamedTuple):
    environment: Environment
    env: Mapping[str, str]  # for every sandbox in it
    plan: SetupPlan


def prepare_environment(
    context: SandboxContext, tree: str, private_to: str | None = None, *, exactly: bool = False
) -> Prepared:
    """A build that is `private_to` a task is found by no other. Unless `exactly`, it may still need a rebuild."""
    policy, view = context.policy, context.view
    plan = detect(view, policy, tree)

    def serves(found: Environment) -> bool:
        if not view.can_build_on(found.source, tree):
            return False
        stale = set[str]().union(*stale_steps(view, found, tree).values())
        if stale and (exactly or policy.setup.commands is not None):
            return False  # the policy's own commands may keep an old file's content anywhere in the image
        # A rebuild starts from the old image, where nothing would overwrite a copy of a file that is gone.
        return all(view.store.lookup(tree, path) for path in stale)

    recipe = Recipe(
        project=str(context.checkout.git_dir),
        identity=(
            view.fingerprint,
            private_to,
            plan.manifests,
            plan.env,
            bool(plan.manifests or plan.commands or plan.hooks) and policy.sandbox.env,
            *filter(None, [plan.hooks]),
            *plan.copied,
            *((granted.service.url, granted.port) for granted in context.granted(policy.setup.services)),
        ),
        image=policy.sandbox.image,
        dockerfile=policy.sandbox.dockerfile,
        preferred_image=plan.devcontainer_image,
        preferred_build=plan.build,
        commands=tuple(command for command in plan.commands if command not in plan.toolchain),
        afterwards=last_commands(plan),
        downloads="copy" if private_to else "shared",
        path=path_for(plan, policy),
        trials={c.command: c.trial for c in plan.checks if c.command in (policy.checks.commands or ())},
        trial_env={**plan.offline_env, **policy.sandbox.env},
        source=tree,
        files=lambda: view.files(tree),
        confinement=lambda: installer(context, plan, egress),
    )
    try:
        with setup_network(context, "Set-up", policy.setup.services) as egress:
            toolchain = toolchain_for(context, plan, egress, recipe.confinement)
            environment = context.environments.ensure(replace(recipe, toolchain=toolchain), serves)
    except (SetupFailed, ToolsUnavailable) as failure:
        raise SetupError(explain(failure, plan, context), failure.log) from failure
    for command, output in environment.failed_trials.items():
        cause = likeliest_cause(output)
        context.progress(f"The check `{command}` did not start: {cause}. `coder setup --repair` may mend that.")
    return Prepared(environment, {**environment.env, **plan.env, **plan.offline_env}, plan)


def last_commands(plan: SetupPlan) -> tuple[str, ...]:
    commands = [KEEP_BUILD_TOOLS] if plan.has_python else []
    if plan.hooks:
        commands.append(INSTALL_HOOKS)
    return (*commands, FORGET_CARGO_ADDRESSES) if plan.commands or plan.hooks else ()


def stale_steps(view: VisibleTree, environment: Environment, tree: str) -> dict[int, list[str]]:
    """The steps that would make something else of this tree, by number, each with its changed inputs."""
    changes = view.store.changes(environment.source, tree) if environment.steps else ()
    visible = [change for change in changes if view.shows(change.path)]
    return {
        n: paths for n, step in enumerate(environment.steps) if (paths := changed_inputs(view.store, step, visible))
    }


def rebuild_environment(context: SandboxContext, start: Prepared, tree: str, first_step: int) -> Prepared:
    """Runs set-up again from this step on, with no network, for another tree. A failure is part of the result."""
    old, view = start.environment, context.view
    inputs = sorted(set[str]().union(*stale_steps(view, old, tree).values()))

    def serves(found: Environment) -> bool:
        if found.failure:  # it never read all that it needs
            return found.source == tree
        return view.can_build_on(found.source, tree) and not stale_steps(view, found, tree)

    kept, repeated = old.steps[:first_step], old.steps[first_step:]
    carried = [path for step in old.steps for path in step.made if step in kept or path.endswith(DOWNLOADED)]
    recipe = Recipe(
        project=str(context.checkout.git_dir),
        identity=[(path, view.store.lookup(tree, path)) for path in inputs],
        image=old.image,
        dockerfile=None,
        commands=tuple(offline_form(start.plan, step) for step in repeated),
        carried=Carried(old.snapshot.name, tuple(carried), old.tools),
        source=tree,
        files=lambda: view.files(tree),
        confinement=lambda: replace(context.confinement({**start.env, **OFFLINE_ENV}, None), files=script_files()),
    )
    new = context.environments.ensure(recipe, serves)
    return start._replace(environment=replace(new, steps=kept + new.steps))


def offline_form(plan: SetupPlan, step: Step) -> str:
    command = plan.offline_forms.get(step.command, step.command)
    if step.has_installed_products and KEEPS_OLD_COPIES.search(step.command) and RENEW_COPIES not in command:
        return f"(\n{command}\n)\n{RENEW_COPIES}"
    return command


def installer(context: SandboxContext, plan: SetupPlan, egress: Egress) -> Confinement:
    if not (plan.commands or plan.hooks or context.policy.setup.tools or context.policy.setup.packages):
        return context.confinement({}, None)
    (env, files), (mirrors, mirror_files) = index_settings(), mirror_settings()
    env, files = env | mirrors, files | mirror_files
    granted = context.granted(egress.services)
    files = {path: localise(content.decode(), granted).encode() for path, content in files.items()}
    confinement = context.confinement({**env, **plan.env}, egress)
    local_env = {name: localise(value, granted) for name, value in env.items()}
    files |= addresses_to_mask(
        local_env, files, in_use=variables(context.granted(context.policy.network.services)).values()
    )
    return replace(confinement, files={**confinement.files, **files, **installer_files(), **script_files()})
