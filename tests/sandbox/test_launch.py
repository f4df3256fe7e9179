"""A draft is exactly the snapshot plus its plan, on an overlay and on a copy alike."""

from dataclasses import replace

import pytest

from sandbox import repository
from sandbox.errors import SandboxError
from sandbox.guest.layout import EXECUTABLE, FOLDER
from sandbox.records import FileRecord
from tests.sandbox.kit import (
    FILES,
    ODD_NAMES,
    by_path,
    changes,
    contents,
    eventually,
    file,
    link,
    made_by,
    output,
    removed,
)

DELTA = [
    file("src/app.py", "VALUE = 2"),
    FileRecord("poetry.lock", EXECUTABLE, b"poetry.lock\n"),
    removed("docs/old.md"),
    removed("b"),
    file("a/a"),
    link("a/b", "../src"),
    FileRecord("README", FOLDER),
    file("README/now/a/folder"),
    FileRecord("shortcut", FOLDER),
    file("shortcut/app.py"),
    link("tool.sh", "nowhere-\udcfe"),
    link("absolute", "/etc/hostname"),
    link("outward", "../../../outside"),
    FileRecord("submodule", FOLDER),
    file(".wh.docs"),
    *(file(name, "changed") for name in ODD_NAMES[:3]),
    *map(removed, ODD_NAMES[3:]),
    *(file(f"new/{name}") for name in ODD_NAMES),
]


def applied(delta):
    files = by_path(FILES)
    for record in delta:
        files = {path: kept for path, kept in files.items() if not f"{path}/".startswith(f"{record.path}/")}
        if record.mode not in (0, FOLDER):
            files[record.path] = record
    return files


def test_a_draft_is_the_snapshot_plus_its_delta(lab, environment, overlay):
    sandbox = lab.start(environment, DELTA, overlay=overlay)
    assert contents(sandbox) == applied(DELTA)
    changes(sandbox)
    assert {path: sandbox.export(path)[0] for path in applied(DELTA)} == applied(DELTA)
    assert " M src/app.py\n" in output(sandbox, "git status --short")


def test_git_status_is_clean_on_a_moved_base(lab, environment, overlay):
    sandbox = lab.start(environment, [*DELTA, file("mine")], base=DELTA, overlay=overlay)
    assert output(sandbox, "git status --short; git log --format=%s") == "?? mine\nBase\n"


def test_a_folder_record_replaces_a_folder_with_an_empty_one(lab, environment, overlay):
    delta = [FileRecord("docs", FOLDER)]
    sandbox = lab.start(environment, delta, base=delta, overlay=overlay)
    assert output(sandbox, "ls -A docs; git status --short") == ""


def test_removing_what_the_snapshot_never_had_does_not_break_the_scan(lab, environment, overlay):
    sandbox = lab.start(environment, [removed("hidden/away"), removed("never")], overlay=overlay)
    assert set(changes(sandbox)) <= set(by_path(FILES))


def test_drafts_share_nothing(lab, environment, overlay):
    first = lab.start(environment, overlay=overlay)
    output(first, "echo more >> README; rm -r docs; touch ~/mark /tmp/mark")
    second = lab.start(environment)
    assert contents(second) == by_path(FILES)
    assert output(second, "find ~ /tmp -name mark") == ""


def test_an_engine_that_refuses_the_overlay_gets_a_copy(lab, environment):
    before = made_by(lab.api)
    snapshot = replace(environment.snapshot, mountpoint=f"{environment.snapshot.mountpoint}/missing")
    with lab.start(replace(environment, snapshot=snapshot), DELTA, falls_back=True) as sandbox:
        assert contents(sandbox) == applied(DELTA)
    eventually(lambda: made_by(lab.api) <= before)


def test_a_refused_launch_gives_the_reason_and_leaves_nothing(lab, environment):
    before = made_by(lab.api)
    with pytest.raises(SandboxError, match=r"(?i)memory"):
        lab.start(environment, memory=1 << 20)
    eventually(lambda: made_by(lab.api) <= before)


def test_an_interrupted_launch_leaves_nothing(lab, environment, overlay):
    def interrupted():
        yield file("first")
        raise KeyboardInterrupt

    before = made_by(lab.api)
    with pytest.raises(KeyboardInterrupt):
        lab.start(environment, interrupted(), overlay=overlay)
    eventually(lambda: made_by(lab.api) <= before)


@pytest.mark.parametrize("first", ["true", "echo x > extra; git add extra; git commit -qm own"], ids=["base", "commit"])
def test_stashes_move_to_another_sandbox(lab, environment, first):
    base = [file("README", "moved")]
    old, new = (lab.start(environment, base, base=base, overlay=overlay) for overlay in (True, False))
    assert old.scan(lambda _: True, 0).stashes == ""
    output(old, f"{first}; echo one >> README; git stash -qm 'first one'; echo two > untracked; git stash -qu")
    assert old.scan(lambda _: True, 0).stashes != ""
    repository.restore_stashes(new, repository.save_stashes(old))
    assert output(new, "git stash list") == output(old, "git stash list")
    assert (
        output(new, "git stash pop > /dev/null; git stash pop > /dev/null; cat README untracked") == "moved\none\ntwo\n"
    )
    assert new.scan(lambda _: True, 0).stashes == ""
