"""The commands that sum tasks up."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
