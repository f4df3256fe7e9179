"""The names of MCP tools, and whether one may start unasked."""

import hashlib
import re
from collections.abc import Sequence

from policies.resolved import McpServer

PREFIX = "mcp__"
MAX_NAME = 64  # the shortest limit among model providers
# A command's prefix would quote the brackets, so neither kind of grant can pass for the other.
GRANT = re.compile(r"mcp\(([\w-]+)\.([\w-]+)\)")


def offered_name(server: str, tool: str) -> str:
    """What the model calls the tool. A name that providers would refuse is shortened, and kept apart by a hash."""
    name = f"{PREFIX}{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if tool and plain == name and len(name) <= MAX_NAME:
        return name
    return f"{plain[: MAX_NAME - 9]}_{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:8]}"


def server_of(name: str) -> str | None:
    return name.removeprefix(PREFIX).partition("__")[0] if name.startswith(PREFIX) else None


def grant_for(name: str) -> str:
    server, _, tool = name.removeprefix(PREFIX).partition("__")
    return f"mcp({server}.{tool})"


def is_allowed(name: str, server: McpServer, grants: Sequence[str]) -> bool:
    return grant_for(name) in grants or any(offered_name(server_of(name) or "", tool) == name for tool in server.allow)


def kept_servers(frozen: dict[str, McpServer], newer: dict[str, McpServer]) -> dict[str, McpServer]:
    """Those that both policies start in the same way, with the tools that both allow."""
    return {
        name: old.model_copy(update={"allow": tuple(tool for tool in old.allow if tool in new.allow)})
        for name, old in frozen.items()
        if (new := newer.get(name)) and (new.command, new.env) == (old.command, old.env)
    }
