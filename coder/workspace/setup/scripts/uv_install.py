"""Fills a virtualenv: by the lock file's own tool if it can, else by uv, and with a compiler if a build needs one."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

COMPILER_MISSING = re.compile(r"compiler|gcc|g\+\+|linker|\.h:|pkg-config", re.IGNORECASE)
COMPILERS = ("build-essential", "pkg-config", "python3-dev")


class Failed(Exception):
    """Holds the output."""


def run(
    *command: str, stdin: str = "", is_shown: bool = True, folder: Path | None = None, env: dict[str, str] | None = None
) -> str:
    lines = []
    with tempfile.TemporaryFile("w+") as given:
        given.write(stdin)
        given.seek(0)
        with subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                if is_shown:
                    print(line, end="", flush=True)
    if process.returncode:
        raise Failed("".join(lines))
    return "".join(lines)


def locked_packages(lock: Path) -> Iterator[dict[str, Any]]:
    """Each with its name, and any version, hashes, archive's address, and git address and commit."""
    text = lock.read_text("utf-8-sig")
    if lock.name == "Pipfile.lock":
        sections = {**json.loads(text), "_meta": {}}
        entries = {name: entry for section in sections.values() for name, entry in section.items()}
        for name, entry in {**entries, **sections.get("default", {})}.items():
            version = entry.get("version", "").lstrip("=")
            yield {**entry, "name": name, "version": version, "commit": entry.get("ref"), "url": entry.get("file")}
        return
    content = import_module("tomllib" if sys.hexversion >= 0x030B0000 else "pip._vendor.tomli").loads(text)
    listed_apart = content.get("metadata", {}).get("files", {})  # by old versions of Poetry and PDM
    for entry in content.get("package", ()):
        name, source = entry["name"], entry.get("source", {})
        files = [entry.get("sdist", {}), *entry.get("wheels", ()), *entry.get("files", ())]
        files += listed_apart.get(name, []) + listed_apart.get(f"{name} {entry.get('version')}", [])
        address, _, commit = source.get("git", "").partition("#")
        yield {
            **entry,
            "hashes": [file["hash"] for file in files if "hash" in file],
            "url": entry.get("url") or source.get("url"),
            "git": address.partition("?")[0] or entry.get("git") or (source.get("type") == "git" and source["url"]),
            "commit": commit or entry.get("revision") or source.get("resolved_reference"),
            "subdirectory": entry.get("subdirectory") or source.get("subdirectory") or "subdirectory=" in address,
        }


def pins_of(lock: Path) -> tuple[str, str]:
    """As requirements: the releases, and the commits."""
    releases = commits = ""
    for package in locked_packages(lock):
        if package.get("git"):
            if package["commit"] and "://" in package["git"] and not package.get("subdirectory"):
                commits += f"{package['name']} @ git+{package['git']}@{package['commit']}\n"
        elif package.get("version"):
            hashes = "".join(f" --hash={digest}" for digest in package.get("hashes", ()))
            releases += f"{package['name']}=={package['version']}{hashes}\n"
    return releases, commits


def check_archives(lock: Path, pins: str) -> None:
    """If an archive at a locked address now holds another version, uv would take its new hash."""
    found = dict(re.findall(r"(?m)^\S+ @ ([^\s#]+).*((?:\n +--hash.*)+)", pins))
    for package in locked_packages(lock):
        locked, actual = package.get("hashes"), found.get(str(package["url"]).partition("#")[0])
        if locked and actual and not any(digest in actual for digest in locked):
            sys.exit(f"Hash mismatch for {package['name']}. If you trust its new download, make {lock} again.")


def repeated(option: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def sources_of(wanted: argparse.Namespace) -> list[str]:
    """Empty if nothing is asked for."""
    sources = [*repeated("-e", wanted.editable), *repeated("-r", wanted.files), *wanted.requirements]
    return [*sources, *options_of(wanted)] if sources or wanted.group else []


def options_of(wanted: argparse.Namespace) -> list[str]:
    return repeated("-c", wanted.constraints) + repeated("--extra", wanted.extra) + repeated("--group", wanted.group)


def installed_versions() -> str:
    return "\n".join(re.findall(r"(?m)^[\w.-]+==\S+$", run("uv", "pip", "freeze", is_shown=False)))


def install(wanted: argparse.Namespace, unlocked: argparse.Namespace) -> None:
    """`unlocked` is the part of `wanted` that the lock file's own tool does not see to."""
    if not (sources := sources_of(wanted)):
        return
    if wanted.beside_conda and not (wanted.venv or "pyproject.toml" in wanted.files):
        run(sys.executable, "-m", "pip", "install", *sources)
    elif not wanted.lock:
        run("uv", "pip", "install", *sources, *repeated("--index", wanted.index))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            if not (wanted.installer and installed_by_its_tool(wanted, unlocked, Path(scratch))):
                install_locked(wanted, Path(scratch))


def installed_by_its_tool(wanted: argparse.Namespace, unlocked: argparse.Namespace, scratch: Path) -> bool:
    """The tool refuses a lock file that is stale, say, or made for another Python."""
    command, folder = shlex.split(wanted.installer), Path(wanted.lock).parent
    if command[0] == "poetry" and default_index():
        print("Poetry cannot be told to use your package index, so uv installs the locked versions.")
        return False
    before = installed_versions()
    try:
        run(*command, folder=folder, env={**os.environ, **tool_settings(folder, scratch)})
        if installed_versions() == before:  # the project's settings may have sent the packages elsewhere
            return False
        if wanted.editable:
            run("uv", "pip", "install", "--no-deps", *repeated("-e", wanted.editable))
        if not is_installed(unlocked):
            (present := scratch / "present.txt").write_text(installed_versions())
            # With the project itself, or a package that depends on it would get one of that name from an index.
            rest = {**vars(unlocked), "editable": wanted.editable, "constraints": [*unlocked.constraints, str(present)]}
            install_locked(argparse.Namespace(**rest), scratch)
    except Failed:
        print(f"Going on with uv, which keeps the versions of {wanted.lock} where they fit.")
        return False
    return True


def default_index() -> str:
    """The user's own, if there is one."""
    return os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or os.environ.get("PIP_INDEX_URL", "")


def tool_settings(folder: Path, scratch: Path) -> dict[str, str]:
    """Each tool gets the user's index, and keeps its downloads beside uv's, outside the image."""
    caches = Path(os.environ.get("UV_CACHE_DIR", scratch / "uv")).parent
    settings = {f"{tool.upper()}_CACHE_DIR": str(caches / tool) for tool in ("poetry", "pdm", "pipenv")}
    if (folder / "pdm.toml").exists():  # it may ask for links into the cache in place of copies
        del settings["PDM_CACHE_DIR"]
    if index := default_index():
        settings.update(PDM_PYPI_URL=index, PIPENV_PYPI_MIRROR=index)
    return {**settings, "PDM_PYTHON": os.environ["UV_PYTHON"], "PDM_USE_VENV": "true", "PIP_COMPILE": "false"}


def is_installed(wanted: argparse.Namespace) -> bool:
    if not (sources := sources_of(wanted)):
        return True
    try:
        plan = run("uv", "pip", "install", "--dry-run", "--offline", "--no-index", *sources, is_shown=False)
    except Failed:
        return False
    return "Would make no changes" in plan


def install_locked(wanted: argparse.Namespace, scratch: Path) -> None:
    """uv keeps the versions in its output file where it can, so a stale lock file does not stop it.

    A version that it keeps has the locked hashes, and the install checks them.
    """
    options, indexes = options_of(wanted), repeated("--index", wanted.index)
    pins, overrides = scratch / "pins.txt", scratch / "commits.txt"
    try:
        releases, commits = pins_of(Path(wanted.lock))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        sys.exit(f"{wanted.lock} cannot be read ({error}). Make it again with the tool that wrote it, and commit it.")
    pins.write_text(releases)
    if commits:
        overrides.write_text(commits)
        options = [*options, "--override", str(overrides)]
    lines = "\n".join([*(f"-e {place}" for place in wanted.editable), *wanted.requirements])
    resolve = ["uv", "pip", "compile", "-q", "--generate-hashes", "-o", str(pins)]
    run(*resolve, "-", *wanted.files, *options, *indexes, stdin=lines)
    check_archives(Path(wanted.lock), pins.read_text())
    run("uv", "pip", "install", "-r", str(pins), *indexes)
    # Compiling drops a requirements file's own hashes, and one install takes only one list for each package.
    if hashed := [name for name in wanted.files if b"--hash" in Path(name).read_bytes()]:
        run("uv", "pip", "install", "--reinstall", "--no-deps", "-c", str(pins), *repeated("-r", hashed), *indexes)


def install_with_compiler_if_needed(wanted: argparse.Namespace, unlocked: argparse.Namespace) -> None:
    try:
        install(wanted, unlocked)
    except Failed as failure:
        if shutil.which("g++") or not shutil.which("apt-get") or not COMPILER_MISSING.search(str(failure)):
            raise
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qy", "--no-install-recommends", *COMPILERS)
        install(wanted, unlocked)


def install_linters(requirements: list[str]) -> None:
    """Beside the tests' packages, which stay as they are. One that does not fit there gets a virtualenv to itself."""
    os.environ["UV_COMPILE_BYTECODE"] = "0"
    present = installed_versions()

    def succeeds(*arguments: str) -> bool:
        try:
            run("uv", *arguments, stdin=present, is_shown=False)
        except Failed:
            return False
        return True

    beside = ("pip", "install", "--no-build", "-c", "-")
    if not succeeds(*beside, *requirements):
        for requirement in requirements:
            if not (succeeds(*beside, requirement) or succeeds("tool", "install", "--no-build", requirement)):
                print(f"Going on without {requirement}, which could not be installed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requirements", nargs="*")
    for option, name in (("-e", "editable"), ("-r", "files"), ("-c", "constraints")):
        parser.add_argument(option, dest=name, action="append", default=[])
    for option in ("--extra", "--group", "--index"):
        parser.add_argument(option, action="append", default=[])
    parser.add_argument("--lock", help="keep this file's versions where they fit, and check their hashes")
    parser.add_argument("--installer", help="first try this command of the lock file's own tool, in its folder")
    parser.add_argument("--locked", action="store_true", help="the installer sees to all that follows this option")
    parser.add_argument("--venv", help="make this virtualenv, and install into it")
    parser.add_argument("--import-from", action="append", default=[], help="put this folder on the import path")
    parser.add_argument("--linters", action="store_true", help="change no installed package, and never fail")
    parser.add_argument("--beside-conda", action="store_true", help="use pip, as uv would not see conda's packages")
    wanted = parser.parse_intermixed_args()
    venv = wanted.venv or sys.prefix
    if wanted.venv:
        run("uv", "venv", "-q", "--no-project", "--system-site-packages", "--python", sys.executable, venv)
    os.environ.update(VIRTUAL_ENV=venv, UV_PROJECT_ENVIRONMENT=venv, UV_PYTHON=f"{venv}/bin/python")
    if wanted.linters:
        install_linters(wanted.requirements)
    else:
        unlocked = parser.parse_intermixed_args(list(takewhile(lambda word: word != "--locked", sys.argv[1:])))
        install_with_compiler_if_needed(wanted, unlocked)
    for folder in wanted.import_from:
        with Path(venv, f"lib/python3.{sys.version_info[1]}/site-packages/workspace.pth").open("a") as paths:
            print(os.path.abspath(folder), file=paths)


if __name__ == "__main__":
    try:
        main()
    except Failed:
        sys.exit(1)
