"""A checkout with its policy, and what in that policy still needs the user's consent."""

from dataclasses import dataclass
from pathlib import Path

from coder.errors import UsageError
from coder.project.consent import Consent
from coder.proposal.checkout import Checkout
from coder.settings import Settings, load_settings
from policies.load import LoadedPolicy, load_policy
from policies.schema import Policy

POLICY_FILE = ".coder/policy.toml"


@dataclass(frozen=True)
class Project:
    checkout: Checkout
    settings: Settings
    loaded: LoadedPolicy
    named_file: Path | None

    @classmethod
    def open(cls, checkout: Checkout, named_file: Path | None = None) -> "Project":
        settings = load_settings()
        if named_file and not named_file.exists():
            raise UsageError(f"There is no policy file {named_file}. Check the path given to --policy.")
        own = checkout.root / POLICY_FILE
        if not named_file and not own.resolve().is_relative_to(checkout.root):
            raise UsageError(f"{POLICY_FILE} is a link that leaves the repository. Name its target with --policy.")
        path = named_file or (own if own.exists() or own.is_symlink() else None)
        return cls(checkout, settings, load_policy(path, settings.ceiling), named_file and named_file.resolve())

    @property
    def policy(self) -> Policy:
        return self.loaded.policy

    @property
    def consent(self) -> Consent:
        return Consent(self.checkout.git_dir)

    def widenings(self) -> list[str]:
        """A file that the user named is trusted as it is."""
        if self.named_file:
            return []
        lines = list(self.loaded.widenings)
        if dockerfile := self.policy.sandbox.dockerfile:
            version = self.checkout.resolve(f"HEAD:{dockerfile}")
            lines.append(f"build {dockerfile} (git object {version}) on the Docker engine's own network")
        return lines
