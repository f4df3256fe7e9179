"""The [mcp.NAME] tables: consent, resuming, names and saved grants."""

import re

import pytest

from policies.edit import with_allowed
from policies.load import load_policy, tighten
from policies.mcp import grant_for, is_allowed, offered_name, server_of
from policies.resolved import PolicyError

TIME = '[mcp.time]\ncommand = "serve --utc"\n'


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        (tmp_path / "policy.toml").write_text(text)
        return load_policy(tmp_path / "policy.toml")

    return load


def test_the_server_and_each_allowed_tool_need_consent(loaded):
    server, *tools = loaded('[MCP.Time]\nCommand = "serve"\nenv = { Tz = "UTC" }\nallow = ["now", "Then"]').widenings

    assert server.startswith('mcp.time: command = ["serve"], env = {"Tz": "UTC"}')
    assert tools == ["mcp.time.allow: now", "mcp.time.allow: Then"]


def test_a_resume_only_loses_servers_and_allowances(loaded):
    frozen = loaded(f'{TIME}allow = ["a", "b"]\n[mcp.gone]\ncommand = "x"\n[mcp.changed]\ncommand = "x"').policy
    newer = loaded(f'{TIME}allow = ["b", "c"]\n[mcp.new]\ncommand = "x"\n[mcp.changed]\ncommand = "y"').policy

    assert {name: server.allow for name, server in tighten(frozen, newer).mcp.items()} == {"time": ("b",)}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[mcp.time]", "mcp.time.command: is required"),
        ('[mcp.time]\ncommand = ""', "mcp.time.command"),
        ('[mcp.a__b]\ncommand = "x"', "is not a server name"),
        (f'{TIME}allow = ["*"]', "no wildcard"),
        (f"{TIME}alow = []", "nearest valid key is mcp.time.allow"),
    ],
)
def test_mistakes_are_named(loaded, text, said):
    with pytest.raises(PolicyError, match=said):
        loaded(text)


@pytest.mark.parametrize("tool", ["now", "a.b", "é" * 200, "_x__y", ""])
def test_a_saved_grant_allows_that_tool_alone(loaded, tool):
    name = offered_name("time", tool)
    policy = loaded(with_allowed(TIME, "commands", [grant_for(name)])).policy

    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)
    assert server_of(name) == "time"
    assert is_allowed(name, policy.mcp["time"], [])
    assert not is_allowed(offered_name("time", "a_b"), policy.mcp["time"], [])
    assert policy.commands == loaded(TIME).policy.commands


def test_a_grant_is_not_saved_without_its_server():
    with pytest.raises(PolicyError, match="no longer names that server"):
        with_allowed("", "commands", ["mcp(time.now)"])
