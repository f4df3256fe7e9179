"""What the policy's MCP servers offer."""

from coder.models.messages import ToolSpec
from coder.project.workbench import Workbench


def mcp_specs(workbench: Workbench) -> tuple[ToolSpec, ...]:
    return ()
