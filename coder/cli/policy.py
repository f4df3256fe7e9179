"""The commands about a project's policy."""

from pathlib import Path
from typing import Annotated

from typer import Option

from coder.errors import UsageError
from coder.ui.text import has_terminal, say


def trust(
    yes: Annotated[bool, Option("--yes", help="Consent without being asked.")] = False,
    digest: Annotated[str | None, Option(metavar="D", help="Consent only if the policy still has this digest.")] = None,
) -> None:
    """Show what this project's policy widens, and consent to it."""
    from coder.project.consent import fingerprint
    from coder.project.project import Project
    from coder.proposal.checkout import Checkout
    from coder.ui.consent import describe_request, require_consent

    project = Project.open(Checkout.find(Path.cwd()))
    widenings = project.widenings()
    if digest is not None and digest.strip().lower() != fingerprint(*widenings):
        raise UsageError("The policy no longer has that digest, so nothing was trusted. Run `coder trust` to see it.")
    if not (missing := project.consent.missing(widenings)):
        say(f"Nothing needs your consent. Digest: {fingerprint(*widenings)}")
        return
    if yes or digest:
        say(describe_request(missing, widenings))
        project.consent.give(missing)
    else:
        require_consent(project, can_ask=has_terminal())
    say("Trusted.")
