"""What each process that runs tasks does before its other imports."""

import atexit
import gc
import sys

YOUNG_OBJECTS = 50_000


def spare_needless_work() -> None:
    # Imports make many objects and no garbage, and at the exit there is no point in looking for any.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    # httpx loads its own command line, with rich, click and pygments, unless that import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
