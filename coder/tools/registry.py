"""The tools on offer, and the way from a model's call to validated arguments."""

import json

from pydantic import Field, ValidationError

from coder.models.messages import ToolCall
from coder.tools.base import Text, Tool, ToolError
from coder.tools.files import Edit, Read, Write
from coder.tools.history import History
from coder.tools.search import Search
from coder.tools.shell import Run


class Ask(Tool):
    """Ask the user one question, only if you cannot go on without the answer."""

    name = "ask"
    question: Text = Field(min_length=1)

    @property
    def label(self) -> str:
        return self.question


class Finish(Tool):
    """Propose the change. May follow the last edits in the same reply. The tests then run in a fresh sandbox."""

    name = "finish"
    summary: Text = Field(min_length=1, description="Cause and fix in a few sentences, for the commit message")
    test_command: Text | None = Field(None, max_length=100_000, description="Runs the tests that cover the change")


TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (Read, Search, Edit, Write, Run, History, Ask, Finish)}


def parse_call(call: ToolCall) -> Tool:
    if not (tool := TOOLS.get(call.name)):
        raise ToolError(f"There is no tool `{call.name[:100]}`. The tools are {', '.join(TOOLS)}.")
    try:
        return tool.model_validate(json.loads(call.arguments or "{}"))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc'])) or 'arguments'}: {item['msg']}" for item in error.errors()[:5]]
        complaint = "; ".join(problems)
    except (ValueError, RecursionError) as error:
        complaint = f"the arguments are not valid JSON ({error})"
    raise ToolError(f"Invalid call, so nothing ran: {complaint}. `{call.name}` takes {', '.join(tool.model_fields)}.")
