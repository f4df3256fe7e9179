"""The user's own repository. It is read here, and written only by delivery."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import git

from coder.errors import CoderError, UsageError


def git_complaint(error: git.CommandError) -> str:
    return error.stderr.strip().removeprefix("stderr: '").removesuffix("'").strip()


@dataclass(frozen=True)
class Checkout:
    root: Path
    git_dir: Path  # shared by linked worktrees

    @classmethod
    def find(cls, start: Path) -> "Checkout":
        try:
            answer = git.Git(start).rev_parse("--show-toplevel", "--git-common-dir", "--show-object-format")
        except git.GitCommandError as error:
            raise UsageError(
                f"{start} is not in a git checkout that coder can use: {git_complaint(error)}\n"
                "Change to your project's folder, or run `git init` and commit."
            ) from error
        root, git_dir, object_format = answer.split("\n")
        if object_format != "sha1":
            raise UsageError(f"This repository uses {object_format} object names. Use coder in a SHA-1 repository.")
        return cls(Path(root).resolve(), (start / git_dir).resolve())

    @cached_property
    def git(self) -> git.Git:
        if not self.git_dir.exists():
            raise CoderError(f"The task's repository is no longer at {self.root}. Move it back there.")
        command = git.Git(self.root if self.root.exists() else self.git_dir)
        command.set_persistent_git_options(c=f"core.hooksPath={os.devnull}")
        command.update_environment(GIT_OPTIONAL_LOCKS="0")
        return command

    def resolve(self, name: str) -> str | None:
        return str(self.git.rev_parse("--verify", "--quiet", name, with_exceptions=False)) or None

    def head(self) -> str:
        if commit := self.resolve("HEAD^{commit}"):
            return commit
        raise UsageError("This repository has no commit yet, and coder starts from one. Commit your files first.")

    def is_dirty(self) -> bool:
        return bool(self.git.status("--porcelain", "--untracked-files=no"))
