"""Runs in a rebuild, in the project's Python. Installs again each package that is a copy of a folder of the project's.

Most installers leave such a copy alone while its version stays the same, so the tests would run on the old code.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from glob import glob
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

OTHER_VIRTUALENVS = "/opt/venvs/*/lib/*/site-packages"


def main(began: float) -> None:
    """A copy that was made since the rebuild `began` is current."""
    uv = shutil.which("uv")
    for place in dict.fromkeys([*sys.path[1:], *glob(OTHER_VIRTUALENVS)]):
        for package in list(metadata.distributions(path=[place])):
            origin = json.loads(package.read_text("direct_url.json") or "{}")
            if "dir_info" not in origin or origin["dir_info"].get("editable"):
                continue
            folder = Path(unquote(urlsplit(origin["url"]).path))
            [note] = (file.locate() for file in package.files or () if file.name == "direct_url.json")
            if Path.cwd() in (folder, *folder.parents) and os.path.getmtime(note) < began:
                python = sys.executable if place in sys.path else str(Path(place).parents[2] / "bin/python")
                pip = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
                if code := subprocess.call([*pip, "--force-reinstall", "--no-deps", str(folder)]):
                    sys.exit(code)


if __name__ == "__main__":
    main(os.path.getmtime(sys.argv[1]))
