import os
import random
import subprocess
from pathlib import Path

import pytest

from policies.gate import fold, link_fault, path_fault
from policies.host_files import runs_on_host


@pytest.mark.parametrize(
    "path",
    [
        *("", "/a", "a/", "a//b", "./a", "a/../b", "..", "a\0", "\\a", "..\\a", "C:/a", "c:\\a", "a/.. /b", "\ud800"),
        *(".git", "a/.GIT/config", ".git./x", ".git /x", "GIT~1/x", ".git::$INDEX_ALLOCATION/x", "a\\.git\\x"),
        ".g\u200cit/x",
        pytest.param("a" * 256, id="long name"),
        pytest.param("a/" * 600 + "a", id="long path"),
    ],
)
def test_a_faulty_path_is_refused(path: str) -> None:
    assert path_fault(path)


@pytest.mark.parametrize("path", ["a", ".gitignore", ".github/x", "a.git/x", "..a", "a b/\u00e9", "\udcff", "a\\x2d"])
def test_an_ordinary_path_passes(path: str) -> None:
    assert path_fault(path) is None


def test_every_path_that_passes_is_one_that_git_accepts(tmp_path: Path) -> None:
    def git(*arguments: str, feed: str = "") -> str:
        command = ["git", "-c", "core.protectHFS=true", "-c", "core.protectNTFS=true", *arguments]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, input=feed, capture_output=True, encoding="utf-8", check=True
        ).stdout

    rng = random.Random(0)
    pieces = [".git", ".GiT", "git~1", ".g", "it", ".", " ", ":", "\\", "/", "a", "\u200d", "\ufeff", "\u206f"]
    paths = {f"{n}/" + "".join(rng.choices(pieces, k=rng.randint(1, 4))) for n in range(3000)}
    git("init", "-q")
    blob = git("hash-object", "-w", "--stdin").strip()
    git("update-index", "-z", "--index-info", feed="".join(f"100644 {blob}\t{path}\0" for path in paths))
    refused_by_git = paths - set(git("ls-files", "-z").split("\0"))
    assert len(refused_by_git) > 500
    assert [path for path in refused_by_git if not path_fault(path)] == []


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("../b", None),
        ("missing/file", None),
        ("../root/a", None),
        ("../..", "leaves"),
        ("../root/..", "leaves"),
        ("/etc/passwd", "absolute"),
        ("../out", "absolute"),
        ("../.Git/hooks", ".git"),
        ("link", "loop"),
        ("..\\..\\x", "backslash"),
        ("", "empty"),
    ],
)
def test_links(target: str, fault: str | None) -> None:
    found = link_fault("a/link", target, {"root": ".", "out": "/tmp"}.get)
    assert found is None if fault is None else fault in (found or "")


def test_a_link_that_passes_resolves_inside_the_tree(tmp_path: Path) -> None:
    rng = random.Random(0)
    passed = 0
    for case in range(200):
        root = tmp_path.resolve() / str(case)
        (root / "d" / "e").mkdir(parents=True)
        parts = ["..", "..", ".", "d", "e", "l", "m", ".git"]
        links = {path: "/".join(rng.choices(parts, k=rng.randint(1, 3))) for path in ("l", "d/l", "d/m", "d/e/m")}
        for path, target in links.items():
            (root / path).symlink_to(target)
        for path, target in links.items():
            if link_fault(path, target, links.get) is None:
                passed += 1
                assert ".git" not in (root / path).resolve().relative_to(root).parts, links
    assert passed > 200


def test_names_that_collide_fold_alike() -> None:
    assert fold("Caf\u00e9/README") == fold("cafe\u0301/read\u200cme")
    assert fold("\u212a\udcff") == fold("k\udcff") != fold("k\udcfe")


def test_files_that_run_on_the_host_are_labelled() -> None:
    expected = {
        ".github/workflows/ci.yml": "CI workflow",
        "web/Package.json": "package manifest",
        ".vscode/tasks.json": "editor settings",
        ".envrc": "shell environment",
        "Makefile": "build script",
        ".husky/pre-commit": "git hook",
        "src/makefile_parser.py": None,
        "tests/test_setup.py": None,
    }
    assert {path: runs_on_host(path) for path in expected} == expected
