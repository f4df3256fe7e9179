import time
from collections.abc import Callable
from pathlib import Path

import pytest

from policies.commands import Verdict, judge_command
from policies.load import LoadedPolicy, load_policy
from policies.resolved import Checks, Policy

Load = Callable[..., LoadedPolicy]
DEFAULT = load_policy(None).policy
STRICT = load_policy(None, {"preset": "strict"}).policy


def misjudged(policy: Policy, verdict: str, commands: list[str]) -> dict[str, Verdict]:
    verdicts = {command: judge_command(policy, command) for command in commands}
    return {command: found for command, found in verdicts.items() if found.verdict != verdict}


@pytest.mark.parametrize("name", ["first", "second", "third"])
def test_natural_commands_run_unasked(name: str) -> None:
    lines = (Path(__file__).parent / "corpus" / f"{name}.txt").read_text(encoding="utf-8").splitlines()[2:]
    stopped = misjudged(DEFAULT, "allow", [line.replace("⏎", "\n") for line in lines])
    assert len(stopped) <= 0.05 * len(lines), stopped
    assert all(verdict.verdict == "ask" for verdict in stopped.values())


def test_a_denied_command_is_seen_in_every_form() -> None:
    commands = [
        *("git push", "/usr/bin/git push", "./git push", "A=1 git push", "git -C x push", "git -c a=b -P push"),
        *("git --git-dir=x push", 'git -C "$D" push', "g\\it 'pu'sh", "git pu\\\nsh", "git $'\\x70ush'", "\\git push"),
        *("git >log push", "ls | git >log push", "git <<E push\nE", "env -i A=1 git push", "timeout -k 1 5 git push"),
        *("xargs -n1 git push", "find . -exec git push {} +", "find . -exec sh -c 'git push' \\;", "nohup git push &"),
        *("sh -c 'git push'", "bash -euo pipefail -c 'ls; git push'", "eval git push", "trap 'git push' EXIT"),
        *("bash <<EOF\ngit push\nEOF", "source /dev/stdin <<< 'git push'", "cat <<E\n  $(git push)\nE"),
        *("echo `echo \\`git push\\``", "echo `ls` `git push`", "f() { git push; }", "time (git push)"),
        *("uv run git push", "git bisect run git push", "git rebase -x 'git push' main", "fd -x git push"),
        *("git submodule foreach git push", "python -m twine upload", "curl x; git push", "$X; git push", "sudo ls"),
        *("python -mtwine upload", "python -W ignore -Im twine upload", "flock lock -c 'git push'"),
        *("uv publish", "poetry publish --build", "pnpm -r publish", "yarn npm publish", "gem push a.gem"),
        "cat <<A <<B; git push\na\nA\nb\nB",
    ]
    assert misjudged(DEFAULT, "deny", commands) == {}


def test_text_that_only_mentions_a_denied_command_is_allowed() -> None:
    commands = [
        *("echo git push", "grep -r 'git push' .", "git log --grep push", "git stash push", "git -C push status"),
        *("ls # git push", "cat <<'E'\n$(git push)\nE", "cat <<E\nEx\n E\ngit push\nE", "command -v sudo", "", "# x"),
    ]
    assert misjudged(DEFAULT, "allow", commands) == {}


def test_what_cannot_be_told_asks_and_offers_no_grant() -> None:
    commands = [
        *("$CMD x", "$(echo git) push", "g?t push", "{git,push}", "git $SUB", "git pu*", "git -C $D status"),
        *("echo 'open", "if true; then", "ls\0", "ls\rgit push", 'eval "$X"', 'sh -c "$X"', "echo x | sh", "bash"),
        *("xargs git", "find . -exec git {} \\;", "env -S 'git push'", "bash <(echo x)", "source <(echo x)"),
        *("git -c alias.p=push p", "coproc git push", "echo ${X@P}", "let 'a[$(git push)]'", "bash <<E\n$X\nE"),
        *("git --unknown x push", "cat <<E\nno end", "ls\n\\git push", "git 0<f push", "timeout $T ls"),
    ]
    verdicts = {command: judge_command(DEFAULT, command, ["git", "env", "sh", "bash"]) for command in commands}
    assert {command: v for command, v in verdicts.items() if (v.verdict, v.prefixes) != ("ask", ())} == {}


@pytest.mark.parametrize(
    ("command", "prefixes"),
    [
        ("curl -s example.com | head", ("curl",)),
        ("pip3 install a && npm --prefix web ci", ("pip install", "npm ci")),
        ("python -m pip install a", ("pip install",)),
        ("python -X utf8 -mpip install a", ("pip install",)),
        ("timeout 5 /usr/bin/wget x", ("wget",)),
        ("/opt/x/tool run", ("/opt/x/tool",)),
        ("'odd name' x", ("'odd name'",)),
        ("false && curl() { :; }; curl x", ("curl",)),
    ],
)
def test_an_unlisted_command_offers_the_prefixes_that_allow_it(command: str, prefixes: tuple[str, ...]) -> None:
    verdict = judge_command(DEFAULT, command)
    assert (verdict.verdict, verdict.prefixes) == ("ask", prefixes)
    assert judge_command(DEFAULT, command, prefixes).verdict == "allow"


def test_the_strictest_rule_wins_and_gives_its_reason(load: Load) -> None:
    policy = load(
        """[commands]
        allow = ["tool", "tool drop safe"]
        ask = [{prefix = "make migrate", reason = "It is slow."}]
        deny = ["tool drop", "rm -rf", "git commit --amend", "./ship.sh", "manage.py flush"]"""
    ).policy
    assert judge_command(policy, "make -C db migrate", ["make migrate"]) == Verdict(
        "ask", "`make -C db migrate` matches the ask rule `make migrate`. It is slow."
    )
    denied = ["tool drop safe", "tool -v drop", "rm -fr x", "rm x -r -f", "git commit -m x --amend"]
    assert misjudged(policy, "deny", [*denied, "make migrate; tool drop"]) == {}
    assert misjudged(policy, "deny", ["bash ship.sh", ". ./ship.sh", "python -u manage.py flush"]) == {}
    assert misjudged(policy, "ask", ["tool --db x drop", 'rm "$X" y', "git commit --amen", "tool dr$X"]) == {}
    assert misjudged(policy, "allow", ["tool dropped", "tool list drop", "rm -f *.pyc", 'tool "list$X"']) == {}


def test_allowing_a_wrapper_does_not_allow_what_it_starts() -> None:
    granted = ["env", "xargs", "sh", "find", "uv run", "uv run tool"]
    for command in ("env curl", "xargs curl", "sh -c curl", "find . -exec curl {} +", "uv run curl"):
        assert judge_command(STRICT, command, granted).prefixes == ("curl",)
    assert judge_command(STRICT, "uv run tool x", granted).verdict == "allow"


def test_strict_allows_reading() -> None:
    commands = [
        *("cd x && grep -rn a . | head; sed -n '/a/,/b/p' f", "git --no-pager log --oneline -5", "git branch -a"),
        *("find . -name '*.py' | xargs wc -l 2>/dev/null", "awk -F: 'NR>3 {print $1}' f", "sort f | uniq -c"),
        *('for f in src/*; do head "$f"; done', "LC_ALL=C sort f 2>&1", "sed -e 's/[a-z]/w/g' -e 3d f", "env"),
        *("find . -exec cat {} +", "[ -f a ] && cat a", 'git diff HEAD -- "$f"', "sed -n '1,5{p;}' src/*.py"),
    ]
    assert misjudged(STRICT, "allow", commands) == {}


def test_strict_asks_for_whatever_writes_or_runs_code() -> None:
    commands = [
        *("echo x > f", "ls >> f", "ls &> f", "ls >& f", "{ ls; } > f", "> f", "cat <<E > f\nE", "tee f", "rm f"),
        *("python -c 1", "pytest", "./ls", "/tmp/cat f", "./env ls", "bash x.sh", "source x", "npx cat", "git stash"),
        *("sed -i s/a/b/ f", "sed -ni p f", "sed 'w out' f", "sed 's/a/b/w out' f", "sed 1e\\ id f", "sed -f s f"),
        *("sed s/a/b/e f", "sed p f --in-pl", "sed p *", "awk 'BEGIN{system(\"x\")}'", "awk '{print > \"f\"}' f"),
        *("awk -f p", "find . -delete", "find . -fprint f", "find . -exec rm {} +", "sort -o f f", "sort --out=f f"),
        *("uniq a b", "xxd -r a b", "rg --pre x a", "git diff --output=f", "git -c core.pager=x log", "git grep -Ox a"),
        *("git branch -D x", "PATH=. ls", "export PATH=.", "env GIT_PAGER=x git log", "for PATH in .; do ls; done"),
        *("printf -v PATH .", "read PATH", "echo ${PATH:=.}", "echo $((x))", "xargs sort", "tree -o f"),
    ]
    assert misjudged(STRICT, "ask", commands) == {}


def test_strict_allows_the_checks() -> None:
    checks = ("cd api && PYTHONPATH=src python -m pytest", "ruff format --check", "$RUNNER lint", "git push")
    policy = STRICT.model_copy(update={"checks": Checks(commands=checks)})
    allowed = [*checks[:3], "PYTHONPATH=src python3 -m pytest -x tests/a.py | tail", "timeout 9 ruff format --check a"]
    assert misjudged(policy, "allow", allowed) == {}
    assert misjudged(policy, "ask", ["ruff format", "python x.py", "ruff format --check > f", "$RUNNER fix"]) == {}
    assert judge_command(policy, "git push").verdict == "deny"


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("$(" * 20_000 + "sudo" + ")" * 20_000, id="substitutions"),
        pytest.param("(" * 100_000, id="parentheses"),
        pytest.param("ls && " * 30_000 + "sudo", id="list"),
        pytest.param("env " * 5_000 + "sudo", id="wrappers"),
        pytest.param("eval " * 5_000 + "sudo", id="eval"),
        pytest.param("git " + "-x y " * 30_000, id="options"),
        pytest.param("sudo " + "<<E " * 40_000, id="heredocs"),
        pytest.param("cat <<E\n" + "$(')" * 40_000 + "\nE", id="heredoc"),
        pytest.param("sudo " + "a[" * 90_000, id="brackets"),
        pytest.param("sudo; cat <<E\n" + "${" * 90_000 + "\nE", id="braces"),
        pytest.param("x" * 10_000_000, id="size"),
    ],
)
def test_huge_input_ends_quickly_and_is_not_allowed(command: str) -> None:
    start = time.process_time()
    assert judge_command(DEFAULT, command).verdict != "allow"
    assert time.process_time() - start < 2


def test_a_long_here_document_is_allowed() -> None:
    assert judge_command(DEFAULT, "cat > f <<'EOF'\n" + "x = f('$(a)')\n" * 10_000 + "EOF").verdict == "allow"
