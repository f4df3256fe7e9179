import tomllib

import pytest

from policies.edit import with_allowed
from policies.resolved import PolicyError


def test_comments_line_endings_and_the_bom_stay() -> None:
    before = '\ufeff# Ours\r\n[Commands]\r\nAllow = [\r\n    "make test",  # quick\r\n]\r\n'
    after = with_allowed(before, "commands", ["make  test", "curl"])
    assert after == before.replace("quick\r\n", 'quick\r\n    "curl",\r\n')


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# No line break",
        'extends = "strict"\n[commands]\ndeny = ["x"]\n[budget]\nsteps = 3',
        'commands.deny = ["x"]\n[budget]\nsteps = 3\n',
        'commands = {deny = ["x"]}\n',
        '[[commands.deny]]\nprefix = "x"\n',
        '[[commands.deny]]\nprefix = "x"\n[budget]\nsteps = 3\n[[commands.ask]]\nprefix = "y"\n',
    ],
)
def test_the_list_is_added_to_any_layout(text: str) -> None:
    expected = tomllib.loads(text)
    expected.setdefault("commands", {})["allow"] = ["curl"]
    assert tomllib.loads(with_allowed(text, "commands", ["curl"])) == expected


def test_a_list_of_tables_gets_a_table() -> None:
    after = with_allowed('[[commands.allow]]\nprefix = "a"\n', "commands", ["a", "b"])
    assert tomllib.loads(after) == {"commands": {"allow": [{"prefix": "a"}, {"prefix": "b"}]}}


def test_a_host_is_saved_in_its_one_spelling() -> None:
    assert with_allowed("", "network", ["API.example.com"]) == '[network]\nallow = ["api.example.com"]\n'


@pytest.mark.parametrize(("text", "host"), [("[network", "a.example"), ("network = 1", "a.example"), ("", "192.0.2.1")])
def test_nothing_is_saved_that_would_not_load(text: str, host: str) -> None:
    with pytest.raises(PolicyError, match=r"Cannot add to network\.allow"):
        with_allowed(text, "network", [host])
