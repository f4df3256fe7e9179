"""A conversation in no provider's spelling."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from coder.errors import CoderError
from coder.frozen import Frozen


class ModelError(CoderError):
    """A model request failed. The task keeps its draft and can resume."""


class ToolSpec(Frozen):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, which may be broken
    native: dict[str, Any] = {}  # what the provider wants back verbatim


class Message(Frozen):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    native: dict[str, Any] = {}


class Tokens(Frozen):
    input: int = 0  # includes the cached ones
    cached: int = 0
    output: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input=self.input + other.input, cached=self.cached + other.cached, output=self.output + other.output
        )


class Reply(Frozen):
    message: Message
    tokens: Tokens
    model: str
    request_id: str = ""


class Model(Protocol):
    name: str

    def complete(self, system: str, tools: Sequence[ToolSpec], messages: Sequence[Message], seconds: float) -> Reply:
        """Raises ModelError, or TimeoutError once `seconds` have passed."""
