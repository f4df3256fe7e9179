"""The linters and formatters that a project uses, at its versions."""

import re

from coder.workspace.setup import scripts
from coder.workspace.setup.files import strings, table
from coder.workspace.setup.python.manifests import Manifests, listed, package_name
from coder.workspace.setup.python.needs import requirement_files

INSTALL_LINTERS = f"python {scripts.FOLDER}/uv_install.py --linters"
# Each with the files that show it is used, beside its table in pyproject.toml or setup.cfg.
LINTERS = {
    "ruff": ("ruff.toml", ".ruff.toml"),
    "black": (),
    "isort": (".isort.cfg",),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pylint": (),
    "pycodestyle": (),
    "autopep8": (),
    "yapf": (".style.yapf",),
    "ty": ("ty.toml",),
}
COMPANIONS = {"flake8-": "flake8", "types-": "mypy"}
PLAIN = re.compile(r"[A-Za-z][\w.-]*(\[[\w,-]+\])? *([<>=!~][\w.*, <>=!~]+)?")
HOOK_VERSION = r"/(?:mirrors-)?{}(?:-pre-commit|-mirror|\.git)*\s+rev: *(?:\w+ +# frozen: )?['\"]?v?(\d+\.[\d.]+)"


def linters(manifests: Manifests) -> dict[str, str]:
    """Requirements, by name. A lock file's version comes first, then the project's lists, then its hooks."""
    folder, found = manifests.folder, {}
    for line in sorted(_all_requirements(manifests), key=lambda line: ("==" in line, len(line))):
        if PLAIN.fullmatch(requirement := re.split(r";|\\|--hash", line)[0].strip()):
            found[package_name(requirement)] = requirement
    used = [
        name
        for name, files in LINTERS.items()
        if name in found or name in manifests.tool or name in manifests.setup_cfg or any(map(folder.has, files))
    ]
    if not used:
        return {}
    companions = tuple(prefix for prefix, linter in COMPANIONS.items() if linter in used)
    locks = folder.peek(manifests.lock_file) if manifests.lock_file else ""
    hooks = folder.peek(".pre-commit-config.yaml")

    def requirement_of(name: str) -> str:
        locked = re.search(rf'\nname = "{re.escape(name)}"\nversion = "([\w.]+)"', locks)
        locked = locked or re.search(rf'"{re.escape(name)}": \{{[^{{}}]*"version": "==([\w.]+)"', locks)
        if not locked and found.get(name, name).lower() == name:
            locked = re.search(HOOK_VERSION.format(re.escape(name)), hooks, re.IGNORECASE)
        return f"{name}=={locked[1]}" if locked else found.get(name, name)

    return {name: requirement_of(name) for name in [*used, *(name for name in found if name.startswith(companions))]}


def _all_requirements(manifests: Manifests) -> list[str]:
    folder, tool = manifests.folder, manifests.tool
    lists = [*manifests.extras.values(), *table(manifests.pyproject, "dependency-groups").values()]
    lists += manifests.tool_groups.values()
    lists += [strings(hatch, "dependencies") for hatch in table(tool, "hatch", "envs").values()]
    lists += [folder.peek(path) for path in requirement_files(folder) if "doc" not in path]
    lists += re.findall(r"(?m)^deps *=(.*(?:\n[ \t].*)*)", folder.peek("tox.ini"))
    return [line for some in lists for line in listed(some)]
