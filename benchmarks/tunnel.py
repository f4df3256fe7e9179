"""Download and upload speed through `coder run`, against servers on loopback."""

import json
import os
import statistics
import tempfile
from pathlib import Path

import trustme

from sandbox import engine
from tests.support.images import base_image
from tests.support.project import Project, remove_environments
from tests.support.web import Site, loopback_settings

MEBIBYTES = 512
RUNS = 5
TARGET = 200


def speeds(project: Project, arguments: str, direction: str) -> list[float]:
    """In MB/s by curl's own clock, which leaves out the sandbox's start."""
    curl = f"curl -fsS -o /dev/null -w '%{{size_{direction}}} %{{time_total}}\\n' {arguments}"
    output = project.shell(f"set -e; truncate -s {MEBIBYTES}M /tmp/big; for _ in $(seq {RUNS}); do {curl}; done")
    return [int(size) / float(seconds) / 1e6 for size, seconds in map(str.split, output.splitlines())]


def measure(folder: Path) -> None:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    with Site() as plain, Site(authority.issue_cert("files.test")) as secure:
        project = Project(folder, model_url="")
        project.env["SSL_CERT_FILE"] = str(folder / "ca.pem")
        project.settings(loopback_settings("files.test"))
        project.policy(f"[network]\nallow = {json.dumps([f'files.test:{site.port}' for site in (plain, secure)])}\n")
        for name, site in (("HTTP", plain), ("TLS", secure)):
            transfers = {"download": f"{site.url()}/download/{MEBIBYTES}", "upload": f"-T /tmp/big {site.url()}/upload"}
            for direction, arguments in transfers.items():
                runs = speeds(project, arguments, direction)
                median = statistics.median(runs)
                missed = f"   under the target of {TARGET}" * (median < TARGET)
                print(f"{name:<5}{direction:<9}{median:5.0f} MB/s   ({min(runs):.0f} to {max(runs):.0f}){missed}")


def main() -> None:
    api = engine.connect()
    base_image(api)
    print(f"Median of {RUNS} x {MEBIBYTES} MiB; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    with tempfile.TemporaryDirectory() as folder:
        try:
            measure(Path(folder))
        finally:
            remove_environments(api, Path(folder).resolve())


if __name__ == "__main__":
    main()
