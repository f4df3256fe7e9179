"""The commands that move a task between machines."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
