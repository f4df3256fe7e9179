"""Gathers a task's evidence, and lets slow checks go on behind the review."""

from collections.abc import Callable
from contextlib import closing
from threading import Event, Thread

from coder.errors import explain
from coder.journal.events import Verified
from coder.project.includes import included_paths
from coder.project.workbench import Workbench
from coder.proposal.baselines import Baselines
from coder.proposal.evidence import Evidence
from coder.proposal.lab import Lab
from coder.proposal.verify import Verification
from coder.task import Task


def open_lab(workbench: Workbench, seconds: float, activity: Callable[[str], None]) -> Lab:
    site, base = workbench.site, workbench.base_tree
    policy, (environment, env) = site.policy, workbench.prepared
    included = included_paths(site.checkout, site.view, base, policy.paths.include)
    statuses = {path: (site.checkout.root / path).lstat() for path in included}
    conditions = (
        (environment.image, environment.runtime, environment.snapshot.name, dict(env)),
        policy.model_dump(include={"sandbox", "services", "paths"}),
        {path: (status.st_size, status.st_ctime_ns) for path, status in statuses.items()},
    )
    return Lab(workbench, base, Baselines(conditions), policy.checks, seconds, activity)


def go_on_checking(task: Task, verification: Verification, so_far: Evidence) -> None:
    """Records the evidence so far, and later the rest. The thread closes the verification."""
    cancelled = Event()

    def complete() -> None:
        error = ""
        with closing(verification):
            try:
                verification.wait(lambda _: cancelled.is_set())
            except Exception as failure:
                error = explained[0] if (explained := explain(failure)) else repr(failure)
            evidence = verification.evidence().model_copy(update={"error": error})
        if not cancelled.is_set():
            task.record(Verified(evidence=evidence))

    task.record(Verified(evidence=so_far))
    thread = Thread(target=complete, daemon=True)
    thread.start()
    task.checking = (thread, cancelled)
