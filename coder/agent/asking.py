"""One step: a model request within the budget, tried again after a passing failure."""

import random
import time
from collections.abc import Callable

from coder.agent.budget import Budget
from coder.agent.spending import OverBudget, reserve, settle
from coder.journal.events import Halted, Replied, RequestFailed, Reserved
from coder.models.messages import Model, ModelError, Transient, Unusable
from coder.models.providers import convention_name
from coder.settings import Settings
from coder.task import Task

MODEL_SECONDS = 600
BACKOFF_SECONDS = (1, 2, 4)
LONGEST_WAIT = 120


def wait_before_retry(error: ModelError, attempt: int, seconds_left: float) -> float | None:
    if not isinstance(error, Transient) or attempt >= len(BACKOFF_SECONDS):
        return None
    wait = BACKOFF_SECONDS[attempt] if error.retry_after is None else error.retry_after
    # Only upwards, so that a server's Retry-After is still obeyed.
    return wait + random.uniform(0, BACKOFF_SECONDS[attempt] / 4) if wait <= min(LONGEST_WAIT, seconds_left) else None


def ask_model(task: Task, model: Model, settings: Settings, activity: Callable[[str], None]) -> None:
    """Records the reply, or a halt. Raises the ModelError that it cannot get past."""
    state = task.state
    role, budget = state.conversation.opened.role, Budget(state)
    cap = getattr(settings.max_output, role)
    for attempt in range(len(BACKOFF_SECONDS) + 1):
        try:
            reservation = reserve(state, model, cap, settings.daily_usd)
        except OverBudget as spent:
            return task.record(Halted(status="stopped", reason=str(spent)))
        if reservation.usd is not None:
            task.record(Reserved(usd=reservation.usd))
        activity(f"Waiting for {model.name}")
        seconds, began = max(0.1, min(MODEL_SECONDS, budget.seconds_left)), time.monotonic()
        try:
            reply = model.complete(state.conversation.request(reservation.max_output), seconds)
        except TimeoutError:
            reason = f"the model did not finish its reply in {seconds:.0f} s"
            task.record(RequestFailed(reason=reason, usd=None, seconds=time.monotonic() - began))
            return task.record(Halted(status="stopped", reason=budget.spent() or reason))
        except ModelError as error:
            billed = isinstance(error, Transient) and error.billed
            usd = model.cost(error.tokens) if isinstance(error, Unusable) else None if billed else 0.0
            settle(reservation, usd)
            wait = wait_before_retry(error, attempt, budget.seconds_left)
            took = time.monotonic() - began + (wait or 0)
            task.record(RequestFailed(reason=str(error).partition("\n")[0], usd=usd, seconds=took, retry_in=wait))
            if wait is None:
                raise
            time.sleep(wait)
        else:
            took, usd = time.monotonic() - began, model.cost(reply.tokens)
            task.record(
                Replied(
                    role=role,
                    requested_model=model.name,
                    provider=convention_name(model.name),
                    max_output=reservation.max_output,
                    reply=reply,
                    usd=usd,
                    seconds=took,
                )
            )
            return settle(reservation, None if reply.tokens_are_guessed else usd)
    return None
