"""What people and models see."""

import json

from tests.support.model_server import call, finish, run, write
from tests.support.project import answer
from tests.support.screen import OPEN, Screen

TRICKS = "\x1b]0;owned\x07\x1b[8m\u202e\x9b[bold]"
SHOWN = "\\x1b]0;owned\\x07\\x1b[8m\\u202e\\x9b[bold]"


def test_escapes_bidi_and_markup_are_text_in_every_prompt_and_the_review(project, model):
    model.script(
        [run(f"frob '{TRICKS}'\n\n\necho tail"), write("a\x1b[8m", TRICKS), call("ask", question=TRICKS)],
        finish(summary=TRICKS),
    )
    terminal = project.terminal("fix", "-m", TRICKS)

    screens = [answer(terminal, "save to the policy", "y"), answer(terminal, "never ask", "y")]
    answer(terminal, "The agent asks:", "x")
    review = Screen(terminal)
    review.shows(OPEN, f"  | {SHOWN}", "A a\\x1b[8m", f"+ {SHOWN}")
    screens += [review.raw, review.close_with("ay")]

    assert "echo tail" in screens[0]
    for screen in [*screens, project.git("log", "-1", "--branches=coder"), project.coder("log").stdout]:
        assert SHOWN in screen
        assert not any(trick in screen for trick in ("\x1b]0", "\x1b[8m", "\u202e", "\x9b"))


def test_known_secrets_reach_neither_the_model_nor_the_journal(project, model):
    values = ["key-planted-0001", "token-planted-0002", 'db"planted-0003', "url-planted-0004"]
    project.commit({"config.py": "\n".join([*values, "postgres"]), "issues/ISSUE-317.md": f"Fails with {values[1]}"})
    project.save({".env": f"DB_PASSWORD='{values[2]}'\r\nOTHER_PASSWORD=postgres\n"})
    project.git("remote", "add", "origin", f"https://me:{values[3]}@example.com/a.git")
    model.script([call("read", path="config.py"), write("config.py", "[masked by coder]")], finish())

    result = project.fix(CODER_API_KEY=values[0], GITHUB_TOKEN=values[1])

    assert model.results[0] == "[masked by coder]\n" * 4 + "postgres"
    assert result["files"] == []
    assert "planted" not in json.dumps(model.requests)
    assert not [path for path in project.home.rglob("*") if path.is_file() and b"planted" in path.read_bytes()]


def test_a_nul_does_not_hide_a_change_and_a_binary_is_called_one(project, model):
    model.script([run(r"printf '# \0\nunseen()\n' >> calc.py; cp /bin/true tool"), finish()])
    project.fix()

    shown = project.coder("review").stdout

    assert "+unseen()" in shown
    assert shown.count("content is NOT shown") == 1
