"""What each process that runs tasks does before its other imports."""

import atexit
import gc
import sys
import threading

START_SECONDS = 1


def spare_needless_work() -> None:
    # Imports make many objects and no garbage, and at the exit there is no point in looking for any.
    gc.disable()
    timer = threading.Timer(START_SECONDS, _collect_new_garbage)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
    # httpx loads its own command line, with rich, click and pygments, unless that import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]


def _collect_new_garbage() -> None:
    gc.freeze()
    gc.enable()
