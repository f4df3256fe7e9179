"""A project whose detected install command runs on this machine, with the real installers and an index on loopback."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from coder.workspace.setup import scripts
from tests.support.web import Handler, wheel


class Index(Handler):
    def do_HEAD(self):
        self.reply()

    def do_GET(self):
        wheels, name = self.server.wheels, self.path.rstrip("/").rpartition("/")[2]
        if name in wheels:
            self.reply(wheels[name])
        else:
            links = (
                f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
                for file, content in wheels.items()
                if file.startswith(f"{name}-")
            )
            self.reply(f"<!DOCTYPE html>{''.join(links)}".encode(), headers={"Content-Type": "text/html"})


class PythonProject:
    def __init__(self, folder, repository, installers, index):
        self.folder, self._repository, self._index = folder, repository, index
        folder.mkdir()
        index.wheels = {}
        self.address = f"http://127.0.0.1:{index.port}"
        self.env = {"PATH": f"{installers}:{os.defpath}", "UV_NO_CACHE": "1", "UV_NO_CONFIG": "1"}
        self.env |= {"UV_DEFAULT_INDEX": f"{self.address}/simple", "PDM_CHECK_UPDATE": "false"}
        self.env |= {"HOME": str(folder.with_name("home")), "VIRTUAL_ENV": str(folder.with_name("venv"))}

    def publish(self, package="greeting", version="1.0", requires=(), content=None):
        self._index.wheels[f"{package}-{version}-py3-none-any.whl"] = content or wheel(package, version, requires)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).write_text(text.replace("ADDRESS", self.address))

    @property
    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def shell(self, script):
        """In an empty virtualenv."""
        script = f'uv venv -q --clear --python {sys.executable} "$VIRTUAL_ENV" && PATH=$VIRTUAL_ENV/bin:$PATH\n{script}'
        return subprocess.run(["bash", "-c", script], cwd=self.folder, env=self.env, capture_output=True, text=True)

    def install(self, then=""):
        [command] = [command for command in self._repository.plan(self.files).commands if "uv_install.py" in command]
        return self.shell(command.replace(scripts.FOLDER, str(Path(scripts.__file__).parent)) + then)

    @property
    def installed(self):
        """Each package's installer, by its name and version."""
        notes = Path(self.env["VIRTUAL_ENV"]).glob("lib/*/site-packages/*.dist-info/INSTALLER")
        return {note.parent.stem: note.read_text().split()[0].lower() for note in notes}
