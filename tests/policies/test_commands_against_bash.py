"""The judge against what bash really starts. PATH holds only stubs that record their arguments."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from policies.commands import judge_command
from policies.resolved import Commands, Policy, Rule

CASES = int(os.environ.get("JUDGE_CASES", "250"))
POLICY = Policy(
    commands=Commands(
        allow=tuple(Rule(prefix=prefix) for prefix in ("good", "tool", "find", "export", "unset")),
        deny=(Rule(prefix="tool push"),),
        reading=("echo", "true", "false", ":", "[", "break"),
        scripting=True,
    )
)
WRAPPERS = ("env", "xargs", "find", "timeout", "nice", "bash")
VARIABLES = {"P": "push", "T": "tool", "BOTH": "tool push", "EMPTY": "", "OPTION": "-v"}

SIMPLE = ["good", "good a b", "tool status", "tool pushy", "tool push", "tool push x", "tool -v push", "other x"]
COMPUTED = [
    *("tool $P", 'tool "$P"', "$T push", "$BOTH", "tool $EMPTY push", "tool {push,x}", "tool pu*", "tool p?sh"),
    *("tool [p]ush", "tool $(echo push)", "tool `echo push`", "tool ${EMPTY:-push}", 'tool "$OPTION" push'),
    *("{tool,push}", "echo push | xargs tool", "echo push | xargs -I{} tool {}", "tool {,} push", "good $P"),
    *("find push -exec tool {} \\;", 'tool "${EMPTY}"push', "tool $'pu\\x73h'", "tool $'push\\0x'", 'tool $"push"'),
    *("tool >out push", "tool 2>&1 push", "tool 0<push push", ">out tool push", "tool <<<x push", "tool <<E push\nE\n"),
]
PREFIXES = ["A=1 ", "env ", "env A=1 -- ", "env -u A ", "timeout 5 ", "nice -n 1 ", "command ", "time ", "! ", "exec "]
FRAMES = [
    *("@; @", "@ && @", "@ || @", "@ | @", "@\n@", "@ & wait", "(@)", "{ @; }", "if @; then @; else @; fi"),
    *("for i in 1; do @; done", "case a in a) @;; esac", "f() { @; }; f", "good $(@)", 'good "$(@)"', "good `@`"),
    *("A=$(@)", "export A=$(@)", "good <(@)", "good ${EMPTY:-$(@)}", "good ${EMPTY:-`@`}", 'good "${P#$(@)}"'),
    *("good <<E\n$(@)\nE\n", "good <<E\n  `@`\nE\n", "good <<'E'\n@\nE\n", "good <<-E; @\n\tx\n\tE\n@", "good # @"),
    *("bash <<'E'\n@\nE\n", "bash <<E\n@\nE\n", "[[ -n $(@) ]]", "[[ a =~ $(@) ]]", '[ -n "$(@)" ]', "good '@'"),
    *("good $((1 + $(@)))", "good >$(@)x", "good <<<$(@)", "A=(x $(@))", "good $(good <<E\nx\nE\n@\n)", "@ >out"),
    *("false && other() { :; }; @", "other() { :; }; @", "(other() { :; }); @", "other() { :; }; unset other; @"),
]
QUOTED_FRAMES = ["bash -c @", "bash -ec @", "eval @", "trap @ EXIT", "bash <<<@", "echo @ | bash", "good @"]
NOISE = [*"\\'\"`$#;|(){}[]<>!= \n\t\r-", "\\\n", " \\\n", "''", '""', "\\ ", "$(", "${", "<<E", "\nE\n", "\u00a0"]


def respell(rng: random.Random, word: str) -> str:
    cut = rng.randrange(len(word))
    head, tail = word[:cut], word[cut:]
    return rng.choice([f"{head}'{tail}'", f'"{head}"{tail}', f"{head}\\{tail}", f"{head}\\\n{tail}", f"$'{word}'"])


def script(rng: random.Random, depth: int) -> str:
    if depth == 0:
        if rng.random() < 0.2:
            return rng.choice(COMPUTED)
        words = rng.choice(SIMPLE).split()
        prefix = rng.choice(PREFIXES) if rng.random() < 0.3 else ""
        return prefix + " ".join(respell(rng, word) if rng.random() < 0.15 else word for word in words)
    if rng.random() < 0.15:
        return rng.choice(QUOTED_FRAMES).replace("@", "'" + script(rng, depth - 1).replace("'", "'\\''") + "'")
    first, *pieces = rng.choice(FRAMES).split("@")
    return first + "".join(script(rng, rng.randrange(depth)) + piece for piece in pieces)


def noisy_script(rng: random.Random) -> str:
    text = script(rng, rng.randrange(4))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        cut = rng.randrange(len(text) + 1)
        text = text[:cut] + rng.choice(NOISE) + text[cut + rng.randrange(2) :]
    return text


class Bash:
    def __init__(self, folder: Path) -> None:
        self.stubs, self.work = folder / "stubs", folder / "work"
        self.stubs.mkdir()
        self.work.mkdir()
        for name in ("good", "tool", "other"):
            (self.stubs / name).write_text(f'#!/bin/sh\nIFS=\x1f\nprintf %s "{name}\x1f$*\x1e" >>"$RECORD"\n')
            (self.stubs / name).chmod(0o755)
        for name in WRAPPERS:
            if real := shutil.which(name):
                (self.stubs / name).symlink_to(real)
        (self.work / "push").touch()
        self.runs = 0

    def started(self, text: str) -> list[list[str]]:
        self.runs += 1
        record = self.stubs.parent / f"record-{self.runs}"
        record.touch()
        environment = {"PATH": str(self.stubs), "RECORD": str(record), "HOME": str(self.work), **VARIABLES}
        command = [str(self.stubs / "bash"), "--norc", "-c", "--", text]
        subprocess.run(command, env=environment, cwd=self.work, input=b"", capture_output=True, timeout=10)
        return [line.split("\x1f") for line in record.read_bytes().decode(errors="replace").split("\x1e")]


def is_denied(words: list[str]) -> bool:
    return [word for word in words if word != "-v"][:2] == ["tool", "push"]


@pytest.mark.parametrize("seed", range(2))
def test_an_allowed_script_starts_nothing_denied_or_unlisted(seed: int, tmp_path: Path) -> None:
    rng, bash = random.Random(seed), Bash(tmp_path)
    escaped = []
    for _ in range(CASES * 3):
        text = noisy_script(rng)
        if judge_command(POLICY, text).verdict == "allow":
            escaped += [text for words in bash.started(text) if is_denied(words) or words[0] == "other"]
    assert escaped == []
    assert bash.runs > CASES / 3


def test_granting_the_offered_prefixes_allows_the_script_and_nothing_denied(tmp_path: Path) -> None:
    rng, bash = random.Random(3), Bash(tmp_path)
    for _ in range(CASES * 2):
        text = noisy_script(rng)
        if prefixes := judge_command(POLICY, text).prefixes:
            assert judge_command(POLICY, text, prefixes).verdict == "allow", text
            assert not any(is_denied(words) for words in bash.started(text)), text
    assert bash.runs > CASES / 10


def test_a_literal_denied_command_is_denied_wherever_bash_starts_it(tmp_path: Path) -> None:
    bash = Bash(tmp_path)
    texts = [frame.replace("@", "tool push") for frame in FRAMES] + [prefix + "tool push" for prefix in PREFIXES]
    texts += [frame.replace("@", "'tool push'") for frame in QUOTED_FRAMES if "|" not in frame]
    started = [text for text in texts if any(is_denied(words) for words in bash.started(text))]
    assert len(started) > 40
    assert [text for text in started if judge_command(POLICY, text).verdict != "deny"] == []
