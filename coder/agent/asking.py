"""One step: a model request within the budget, tried again after a passing failure."""

import random
import time
from collections.abc import Callable

from coder.agent.budget import Budget
from coder.agent.spending import Bill, OverBudget, OverDailyCap, paying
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
    cap = getattr(settings.max_output, task.state.conversation.opened.role)
    for attempt in range(len(BACKOFF_SECONDS) + 1):
        try:
            with paying(task.state, model, cap, settings.daily_usd, task.share) as bill:
                while held := task.share.seconds_held(model.name):
                    activity(f"Holding back, as {model.name} turned a request away")
                    # Spread out, so that the tasks do not all come back at the same instant.
                    time.sleep(held + random.uniform(0, BACKOFF_SECONDS[0] / 4))
                activity(f"Waiting for {model.name}")
                wait = send(task, model, bill, attempt)
        except OverBudget as spent:
            is_daily = isinstance(spent, OverDailyCap)
            return task.record(Halted(status="stopped", reason=str(spent), cause="daily_cap" if is_daily else None))
        if wait is None:
            break
        time.sleep(wait)
    return None


def send(task: Task, model: Model, bill: Bill, attempt: int) -> float | None:
    """Returns how long to wait, if the request is worth another try."""
    state, budget, reservation = task.state, Budget(task.state), bill.reservation
    if reservation.usd is not None:
        task.record(Reserved(usd=reservation.usd))
    seconds, began = max(0.1, min(MODEL_SECONDS, budget.seconds_left)), time.monotonic()
    try:
        reply = model.complete(state.conversation.request(reservation.max_output), seconds)
    except TimeoutError:
        reason = f"the model did not finish its reply in {seconds:.0f} s"
        task.record(RequestFailed(reason=reason, usd=None, seconds=time.monotonic() - began))
        spent = budget.spent()
        task.record(Halted(status="stopped", reason=spent or reason, cause=None if spent else "timeout"))
        return None
    except ModelError as error:
        billed = isinstance(error, Transient) and error.billed
        bill.usd = model.cost(error.tokens) if isinstance(error, Unusable) else None if billed else 0.0
        if (wait := wait_before_retry(error, attempt, budget.seconds_left)) and not billed:
            task.share.hold(model.name, wait)
        took = time.monotonic() - began + (wait or 0)
        task.record(RequestFailed(reason=str(error).partition("\n")[0], usd=bill.usd, seconds=took, retry_in=wait))
        if wait is None:
            raise
        return wait
    took, usd = time.monotonic() - began, model.cost(reply.tokens)
    task.record(
        Replied(
            role=state.conversation.opened.role,
            requested_model=model.name,
            provider=convention_name(model.name),
            max_output=reservation.max_output,
            reply=reply,
            usd=usd,
            seconds=took,
        )
    )
    bill.usd = None if reply.tokens_are_guessed else usd
    return None
