"""Runs set-up's commands in its sandbox, and notes what each one read and made."""

import json
import shlex
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sandbox import repository
from sandbox.errors import FileProblem, SandboxError
from sandbox.guest.layout import DOWNLOADS, EARLIER_DOWNLOADS, HOME, INDEX_ADDRESSES, PYCACHE, USER_ID
from sandbox.progress import Detail
from sandbox.repository import forgetting
from sandbox.runtime import guest_program
from sandbox.session import BULK_SECONDS, Completed, Sandbox

SETUP_SECONDS = 3600
TRIAL_SECONDS = 900
QUIET_SECONDS = 5  # before a step that prints nothing says that it is still at work
KEPT_TRIAL_OUTPUT = 2000
SHOWN_COMMAND = 100  # the consent shows all of it
MAX_NOTED_READS = 2000  # they are kept in a label
# Set-up is root in the sandbox user's folder. Git is told so in a file, because build tools drop its variables.
ADD_USER = f"""
grep -q '^[^:]*:[^:]*:{USER_ID}:' /etc/passwd || echo agent:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh >> /etc/passwd
mkdir -p {HOME}
printf '[safe]\\ndirectory = *\\n' >> {HOME}/.gitconfig
"""
UV_CACHE = f"{DOWNLOADS}/uv"
SETUP_PRELUDE = f"""export DEBIAN_FRONTEND=noninteractive PIP_ROOT_USER_ACTION=ignore
export UV_LINK_MODE=copy PIP_DISABLE_PIP_VERSION_CHECK=1
if grep -q ' {DOWNLOADS} ' /proc/mounts; then export UV_CACHE_DIR={UV_CACHE} PIP_CACHE_DIR={DOWNLOADS}/pip
else export UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1; fi
mkdir -p /var/tmp && export TMPDIR=/var/tmp
set -e
"""
# uv also keeps what it built from the project's own files. If that cannot be told from the rest, all of it goes.
PREPARE_DOWNLOADS = f"""
[ ! -d {EARLIER_DOWNLOADS} ] || cp -a {EARLIER_DOWNLOADS}/. {DOWNLOADS}
rm -rf {UV_CACHE}/*dists-v*/editable {UV_CACHE}/*dists-v*/path {UV_CACHE}/wheels-v*/path
[ ! -d {UV_CACHE} ] || uv cache prune --quiet --no-config --cache-dir {UV_CACHE} || rm -rf {UV_CACHE}
"""
SETUP_BEGAN = "/tmp/.coder/setup-began"
TRIALS_BEGAN, TRIALS_READ = "/tmp/.coder/trials-began", "/tmp/.coder/trials-read"
TRIAL_PRELUDE = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY YARN_HTTP_PROXY YARN_HTTPS_PROXY\n"


STOPPED_FOR = {
    "timeout": f"after {SETUP_SECONDS // 60} minutes",
    "output": "for printing too much",
    "disk": "for filling the disk",
    "background": "with processes still running",
}


def shortened(command: str) -> str:
    return textwrap.shorten(command, SHOWN_COMMAND, placeholder=" ...")


class SetupFailed(SandboxError):
    def __init__(self, command: str, result: Completed) -> None:
        ending = f"failed with exit code {result.code}"
        if result.stopped:
            ending = f"was stopped {STOPPED_FOR[result.stopped]}"
        super().__init__(f"The set-up command `{shortened(command)}` {ending}.")
        self.command = command
        self.result = result
        self.log = result.output


class Step(NamedTuple):
    """What one command did in the project's tree."""

    command: str
    read: list[str] | None  # with the folders that it listed; None if it may have read anything
    made: list[str]  # files, and whole folders with a final slash
    has_installed_products: bool = False  # after set-up, a package holds something built or copied from the tree


@dataclass
class Installer:
    sandbox: Sandbox
    progress: Callable[[str], None]
    compiles: bool = True  # all the Python that it installs
    steps: list[Step] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)  # of the package indexes
    _last_shown: float = 0

    def begin(self) -> None:
        self.sandbox.write(SETUP_BEGAN, b"")
        with suppress(FileProblem):
            self.addresses = self.sandbox.read(INDEX_ADDRESSES).decode().split()
        self.sandbox.run(ADD_USER, SETUP_SECONDS)

    def watch_reads(self) -> None:
        """While the tree holds only the project's own files."""
        self.sandbox.stream.request("watch_reads", BULK_SECONDS)

    @contextmanager
    def doing(self, step: str) -> Iterator[None]:
        """Announces a step, and counts its seconds whenever it is silent."""
        began, is_over = time.monotonic(), threading.Event()

        def count() -> None:
            while not is_over.wait(QUIET_SECONDS):
                if time.monotonic() - self._last_shown >= QUIET_SECONDS:
                    self.progress(Detail(f"{step} ({time.monotonic() - began:.0f} s)"))

        self.progress(step)
        (counter := threading.Thread(target=count, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            counter.join()

    def run_steps(self, commands: tuple[str, ...]) -> None:
        before = repository.untracked(self.sandbox)
        for command in commands:
            self._take_reads()  # git's, as it listed the folders
            self.run(command)
            read, after = self._take_reads(), repository.untracked(self.sandbox)
            if read and len(read) > MAX_NOTED_READS:
                files = [path for path in read if not path.endswith("/")]
                read = files if len(files) <= MAX_NOTED_READS else None
            self.steps.append(Step(command, read, sorted(after - before)))
            before = after
        if any(step.read != [] for step in self.steps) and repository.has_installed_products(self.sandbox, before):
            self.steps = [step._replace(has_installed_products=True) for step in self.steps]

    def run(self, command: str, shown: str = "") -> None:
        prelude = f"export UV_COMPILE_BYTECODE={self.compiles:d}\n{SETUP_PRELUDE}"
        with self.doing(shown or f"Set-up: {shortened(command)}"):
            result = self.sandbox.run(prelude + command, SETUP_SECONDS, self._show)
        if result.code:
            raise SetupFailed(command, replace(result, output=self._masked(result.output)))

    def prepare_downloads(self) -> None:
        """Without what was built from an earlier commit's files, which this one may have changed or removed."""
        self.sandbox.run(PREPARE_DOWNLOADS, BULK_SECONDS)

    def try_checks(self, trials: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
        """Returns those that failed."""
        failed = {}
        self.sandbox.write(TRIALS_BEGAN, b"")
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        for name, trial in trials.items():
            with self.doing(f"Trying that the tests start: {name}"):
                result = self.sandbox.run(TRIAL_PRELUDE + exports + trial, TRIAL_SECONDS, self._show)
            if result.stopped == "timeout":
                failed[name] = f"it was still compiling or loading after {TRIAL_SECONDS // 60} minutes, and was stopped"
            elif result.code:
                failed[name] = self._masked(result.output)[-KEPT_TRIAL_OUTPUT:]
        if trials:
            self.sandbox.write(TRIALS_READ, json.dumps(self._take_reads()).encode())
            repository.run_script(self.sandbox, forgetting("note_compiled", TRIALS_BEGAN, TRIALS_READ))
        return failed

    def remove_traces(self, folder: str) -> None:
        repository.run_script(self.sandbox, shlex.join(guest_program("traces", "remove", SETUP_BEGAN, folder)))

    def end(self) -> None:
        self.remove_traces("/")
        for folder in (HOME, PYCACHE):
            self.sandbox.stream.request("hand_over", BULK_SECONDS, folder=folder)

    def _masked(self, output: str) -> str:
        """The model is shown why an install failed, and installers quote the address that they asked."""
        from sandbox.guest.traces import masked, secrets_in

        secrets = [secret for address in self.addresses for secret in secrets_in(address)]
        return masked(output.encode(errors="replace"), secrets).decode(errors="replace")

    def _take_reads(self) -> list[str] | None:
        reply, names = self.sandbox.stream.request("take_reads", BULK_SECONDS)
        return list(filter(None, names.decode(errors="surrogateescape").split("\0"))) if reply.get("is_known") else None

    def _show(self, _: int, data: bytes) -> None:
        if lines := data.decode(errors="replace").strip().splitlines():
            self._last_shown = time.monotonic()
            self.progress(Detail(lines[-1].strip()))
