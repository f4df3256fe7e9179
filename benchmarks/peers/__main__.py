"""Measures coder, Codex and mini-swe-agent side by side in Django's tree, with a model that answers at once.

Needs Linux, Docker and bubblewrap. Installs are kept in the user's cache folder, or in CODER_BENCH_CACHE.
"""

import argparse
import os
import shutil
import subprocess
import sys

from benchmarks.cache import (
    CHECKOUT,
    CODER,
    coder_environment,
    django_repository,
    install_coder,
    progress,
    scratch_folder,
)
from benchmarks.peers.agents import install_peers
from benchmarks.peers.rounds import NO_CHECKS
from benchmarks.processes import timed
from sandbox import engine
from tests.support.images import base_image

# Unlike `unshare`, it needs no root and brings loopback up.
ONLY_LOOPBACK = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]


def without_engine_mounts(data_root: str) -> list[str]:
    """Codex's sandbox remounts all that it sees, so other containers would slow it, or fail it as they end."""
    return [word for folder in (data_root, "/run/docker") if os.path.isdir(folder) for word in ("--tmpfs", folder)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N", help="default: 5")
    rounds = parser.parse_args().rounds
    if not shutil.which("bwrap"):
        raise SystemExit("`bwrap` is not on the PATH. Install bubblewrap, which keeps the peers off the network.")
    with scratch_folder() as scratch:
        install_peers()
        install_coder()
        api = engine.connect()
        repository, image = django_repository(), base_image(api)
        progress("Setting up coder's environment")
        policy = scratch / NO_CHECKS
        policy.write_text("[checks]\ncommands = []\n")
        for arguments in (["trust", "--yes"], ["run", "--", "true"], ["run", "--policy", policy, "--", "true"]):
            timed([CODER, *arguments], repository, coder_environment(scratch / "coder"))
        measuring = [sys.executable, "-m", "benchmarks.peers.rounds", scratch, image, str(rounds)]
        apart = [*ONLY_LOOPBACK, *without_engine_mounts(api.info()["DockerRootDir"])]
        sys.exit(subprocess.run([*apart, *measuring], cwd=CHECKOUT).returncode)


if __name__ == "__main__":
    main()
