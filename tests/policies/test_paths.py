import itertools
import os
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from policies.load import LoadedPolicy
from policies.paths import PathRules
from policies.resolved import Paths

Load = Callable[..., LoadedPolicy]
FOLDERS = ["a", "b", "ab", ".c"]
FILES = ["x", "a.py", "b.lock", "ba", "a b", "[a]", "!a"]
ALL_FOLDERS = ["/".join(names) for depth in range(4) for names in itertools.product(FOLDERS, repeat=depth)]
ALL_FILES = [f"{folder}/{name}".lstrip("/") for folder in ALL_FOLDERS for name in FILES]
PARTS = [*FOLDERS, "x", "*", "*", "**", "**", "*.py", "a*", "*a*", "?", "?b", "[ab]", "[!a]*", "[a-c].*", "a\\ b"]
PARTS += ["[[:alpha:]]", "\\[a]", "\\!a", "*b*k", "[]a]"]


def random_patterns(rng: random.Random) -> tuple[str, ...]:
    return tuple(
        rng.choice(["", "", "!"])
        + rng.choice(["", "", "/"])
        + "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 2, 2, 3])))
        + rng.choice(["", "", "/"])
        for _ in range(rng.randint(1, 5))
    )


def test_patterns_match_as_in_git(tmp_path: Path) -> None:
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, env=environment, check=True)
    for folder in ALL_FOLDERS:
        (tmp_path / folder).mkdir(exist_ok=True)
    rng = random.Random(0)
    for _ in range(150):
        patterns = random_patterns(rng)
        (tmp_path / ".gitignore").write_text("\n".join(patterns))
        command = ["git", "check-ignore", "-z", "--stdin"]
        answer = subprocess.run(
            command, cwd=tmp_path, env=environment, input="\0".join(ALL_FILES), capture_output=True, text=True
        )
        ignored = set(answer.stdout.split("\0")) - {""}
        hiding, granting = PathRules(Paths(hidden=patterns)), PathRules(Paths(writable=patterns))
        assert {path for path in ALL_FILES if hiding.hidden(path)} == ignored, patterns
        writable = {path for path in ALL_FILES if not granting.refusal(path)}
        assert writable <= ignored if any(p.startswith("!") for p in patterns) else writable == ignored, patterns


def test_answers_about_folders_hold_for_every_file_beneath() -> None:
    rng = random.Random(1)
    for _ in range(250):
        keys = rng.sample(["default_hidden", "hidden", "read_only", "writable", "include"], rng.randint(1, 3))
        paths = Paths(**{key: random_patterns(rng) for key in keys})
        rules = PathRules(paths)
        for folder in ["", *rng.sample(ALL_FOLDERS[1:21], 5)]:
            beneath = [f"{folder}/{path}".lstrip("/") for path in rng.sample(ALL_FILES[:147], 50)]
            if rules.folder_is_read_only(folder):
                assert all(rules.refusal(path) for path in beneath), (paths, folder)
            if not rules.folder_may_restrict(folder):
                assert all(rules.hidden(path) or not rules.refusal(path) for path in beneath), (paths, folder)


def test_whole_folders_are_recognised(load: Load) -> None:
    text = 'paths = {read_only = ["/src/gen/**"], writable = ["/src/", "/tests/*.py"]}'
    rules = PathRules(load(text).policy.paths)
    folders = ["", ".coder", "docs", "src", "src/gen", "src/lib", "tests", "tests/data"]
    assert list(filter(rules.folder_is_read_only, folders)) == [".coder", "docs", "src/gen", "tests/data"]
    assert [folder for folder in folders if not rules.folder_may_restrict(folder)] == ["src/lib"]
    assert not PathRules(load().policy.paths).folder_may_restrict("node_modules")


def test_the_default_hides_secrets_but_not_examples_or_fixtures(load: Load) -> None:
    rules = PathRules(load().policy.paths)
    secrets = [".env", "api/.env.production", "tests/.env", "tls/server.key", "id_rsa", ".npmrc", ".netrc"]
    secrets += [".aws/credentials", "home/.docker/config.json", "tests/.ssh/id_rsa"]
    ordinary = [".env.example", ".env.local.sample", "tests/certs/valid/server.key", "pkg/testdata/a.pem"]
    ordinary += ["id_rsa.pub", "certifi/cacert.pem", "src/env.py", "src/credentials.py"]
    assert list(filter(rules.hidden, secrets + ordinary)) == secrets


def test_restrictions_ignore_case_and_normalisation_and_grants_do_not() -> None:
    rules = PathRules(Paths(hidden=("Caf\u00e9/",), read_only=("*.lock",), writable=("src/", "!src/gen/")))
    assert rules.hidden("CAFE\u0301/x\udcff")
    assert rules.refusal("src/A.LOCK") == "read-only by the policy (paths.read_only: *.lock)"
    assert [path for path in ("src/a", "SRC/a", "src/gen/a", "src/GEN/a") if not rules.refusal(path)] == ["src/a"]


def test_include_lifts_only_the_secrets_that_it_names(load: Load) -> None:
    text = 'paths = {include = [".env.test", "build/", ".kube/", "*.json"], hidden = ["private/"]}'
    rules = PathRules(load(text).policy.paths)
    paths = [".env.test", "build/a.js", ".kube/config", "build/.env", "private/a.json", ".env"]
    assert list(filter(rules.included, paths)) == paths[:3]
    assert list(filter(rules.hidden, paths)) == paths[3:]


def test_a_project_lifts_neither_the_ceiling_nor_its_own_folder(load: Load) -> None:
    text = 'paths = {hidden = ["!*"], read_only = ["!*", "!/.coder"], include = ["*"], writable = ["*"]}'
    rules = PathRules(load(text, {"paths": {"hidden": ["*.secret"], "read_only": ["ci/"]}}).policy.paths)
    paths = ["a.secret", "ci/x", ".coder/policy.toml", ".CODER/x", ".coder", ".env"]
    assert list(filter(rules.refusal, paths)) == paths[:-1]
    assert not rules.included("a.secret")


def test_the_fingerprint_follows_visibility_only(load: Load) -> None:
    def fingerprint(text: str, ceiling: dict[str, object] | None = None) -> str:
        return PathRules(load(text, ceiling).policy.paths).fingerprint

    assert fingerprint("") == fingerprint('paths.read_only = ["a"]')
    different = [fingerprint(text) for text in ("", 'paths.hidden = ["a"]', 'paths.include = ["a"]')]
    assert len({*different, fingerprint("", {"paths": {"hidden": ["a"]}})}) == 4


@pytest.mark.parametrize(("pattern", "path"), [("*a" * 40 + "*b", "a" * 250), ("**/a/" * 40 + "b", "a/" * 400 + "a")])
def test_no_pattern_makes_matching_slow(pattern: str, path: str) -> None:
    start = time.process_time()
    assert not PathRules(Paths(hidden=(pattern,))).hidden(path)
    assert time.process_time() - start < 1
