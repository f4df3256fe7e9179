"""Installs the dependencies that the agent adds to a manifest, once the user has seen them."""

from coder.agent import prompts
from coder.agent.consult import Consultation, refusal
from coder.errors import CoderError
from coder.journal.events import Asked, Installed
from coder.project.workbench import Workbench
from coder.proposal.draft import Draft
from coder.setup.additions import added_dependencies


def offer_install(consultation: Consultation, workbench: Workbench, draft: Draft) -> None:
    """Set-up has a network, so of all the agent's work it gets only the manifests, whose diff the user is shown."""
    task = consultation.task
    state, store = task.state, task.store
    if state.tree == state.setup_tree:
        return
    if not (additions := added_dependencies(workbench.view, state.policy, state.setup_tree, state.tree)):
        return
    tree = store.edit(state.setup_tree, {path: store.lookup(state.tree, path) for path in additions.manifests})
    if tree in state.settled_installs:
        return
    names = ", ".join(additions.names)
    reason = f"Set-up would run again, with its network: {'; '.join(additions.commands)}"
    if additions.dockerfile:
        reason += f". Before that, {additions.dockerfile} is built again, on the Docker engine's own network."
    answer = consultation.ask(Asked(topic="install", subject=names, reason=reason, tree=tree))
    if answer.choice == "no":
        task.record(Installed(tree=tree, ok=False, note=refusal(f"Not installed: {names}.", answer)))
        return
    try:
        workbench.install(tree, task.id)
    except CoderError as failure:
        task.record(Installed(tree=tree, ok=False, note=f"Installing {names} failed:\n{failure}"))
    else:
        task.record(Installed(tree=tree, ok=True, note=f"Installed {names}. {prompts.RESET}"))
        draft.restart()
