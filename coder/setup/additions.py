"""Notices when a draft asks for dependencies that its environment was not built with."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from coder.errors import UsageError
from coder.proposal.view import View
from coder.setup.plan import ECOSYSTEMS, detect
from policies.resolved import Policy


@dataclass(frozen=True)
class Additions:
    names: tuple[str, ...]  # the requirements that are new or changed
    manifests: tuple[str, ...]  # the paths that changed, removed ones too
    commands: tuple[str, ...]  # what set-up would run
    dockerfile: str | None  # what it would build first


def is_manifest(path: str) -> bool:
    name = path.rpartition("/")[2]
    patterns = (pattern for ecosystem in ECOSYSTEMS for pattern in ecosystem.manifests)
    return fnmatchcase(path, "*requirements/*.txt") or any(fnmatchcase(name, pattern) for pattern in patterns)


def added_dependencies(view: View, policy: Policy, old_tree: str, new_tree: str) -> Additions | None:
    changes = {change.path: change.new for change in view.store.changes(old_tree, new_tree)}
    if not any(map(is_manifest, changes)):
        return None
    try:
        old, new = detect(view, policy, old_tree), detect(view, policy, new_tree)
        # Not a devcontainer or a Dockerfile: the image stays the user's choice.
        used = [path for path in changes if path in old.manifests or path in new.manifests]
        manifests = tuple(
            path for path in used if is_manifest(path) or fnmatchcase(path, "*[.-]lock*") or path.endswith(".sum")
        )
        # What is shown must be what runs, and set-up sees none of the draft's other changes.
        plan = detect(view, policy, view.store.edit(old_tree, {path: changes[path] for path in manifests}))
    except UsageError:
        return None  # a manifest in the middle of an edit
    known = set(old.requirements)
    names = tuple(name for name in plan.requirements if name not in known)
    dockerfile = plan.build.path if plan.build else None
    return Additions(names, manifests, plan.commands, dockerfile) if names and plan.commands else None
