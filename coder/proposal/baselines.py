"""What commands did on a base tree, kept for later tasks."""

import time
from contextlib import suppress

from pydantic import ValidationError

from coder.home import replace_file, state_folder
from coder.proposal.trial import PRELUDE, Trial
from sandbox.cache import cache_key

# Results also depend on what no key holds, such as the date or the image behind a service's tag.
KEPT_SECONDS = 24 * 3600


class Baselines:
    def __init__(self, conditions: object) -> None:
        """`conditions` is whatever decides a result, besides the tree and the command."""
        self._conditions = conditions
        self._folder = state_folder("baselines")
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                    file.unlink()

    def find(self, *run: object) -> Trial | None:
        with suppress(FileNotFoundError, ValidationError):
            return Trial.model_validate_json((self._folder / self._name(run)).read_bytes())
        return None

    def keep(self, trial: Trial, *run: object) -> None:
        """Without what was printed, which no mask has seen. A run that was cut short says nothing lasting."""
        if trial.finished:
            bare = trial.model_copy(update={"output": "", "tally": trial.tally.model_copy(update={"reasons": {}})})
            with suppress(OSError, ValueError):  # a full disk, or a file name that JSON cannot hold
                replace_file(self._folder / self._name(run), bare.model_dump_json())

    def _name(self, run: object) -> str:
        return cache_key(self._conditions, PRELUDE, run)
