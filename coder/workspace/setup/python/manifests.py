"""The files in which a Python project describes itself."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from coder.workspace.setup.declared.tasks import syntax_nodes
from coder.workspace.setup.declared.yaml_files import read_yaml
from coder.workspace.setup.files import Folder, Table, dig, items, parse_ini, string, strings, table
from coder.workspace.setup.python.lock_tools import LOCK_TOOLS

CONDA_FILES = ("environment.yml", "environment.yaml")
NOT_PIPFILE_GROUPS = ("packages", "pipenv", "requires", "scripts", "source")


class Manifests:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.pyproject = folder.toml("pyproject.toml")
        self.tool = table(self.pyproject, "tool")
        self.poetry = table(self.tool, "poetry")
        self.pipfile = folder.toml("Pipfile")
        self.setup_cfg = folder.parsed("setup.cfg", parse_ini)
        self.setup_py = setup_arguments(folder.text("setup.py"))

    @cached_property
    def name(self) -> str:
        places = (table(self.pyproject, "project"), self.poetry, table(self.setup_cfg, "metadata"), self.setup_py)
        return package_name(next(filter(None, (string(place, "name") for place in places)), ""))

    @property
    def requires_python(self) -> str:
        return (
            string(self.pyproject, "project", "requires-python")
            or poetry_range(string(self.poetry, "dependencies", "python"))
            or string(self.setup_cfg, "options", "python_requires")
            or string(self.setup_py, "python_requires")
        )

    @cached_property
    def dependencies(self) -> list[str]:
        """Those for running it."""
        own = strings(self.pyproject, "project", "dependencies")
        own = own or list(poetry_lines(table(self.poetry, "dependencies")))
        own += listed(dig(self.setup_cfg, "options", "install_requires"))
        return own + listed(self.setup_py.get("install_requires"))

    @cached_property
    def extras(self) -> Table:
        return (
            table(self.setup_py, "extras_require")
            | table(self.setup_cfg, "options.extras_require")
            | table(self.poetry, "extras")
            | table(self.pyproject, "project", "optional-dependencies")
        )

    @property
    def pipfile_packages(self) -> list[str]:
        return list(poetry_lines(table(self.pipfile, "packages")))

    @cached_property
    def tool_groups(self) -> dict[tuple[str, str], list[str]]:
        """The groups of requirements in a tool's own tables, by the tool and the group's name."""
        groups = {
            ("uv", "dev"): strings(self.tool, "uv", "dev-dependencies"),
            ("poetry", "dev"): list(poetry_lines(table(self.poetry, "dev-dependencies"))),
        }
        for name in (name for name in self.pipfile if name not in NOT_PIPFILE_GROUPS):
            groups["pipenv", "dev" if name == "dev-packages" else name] = list(poetry_lines(table(self.pipfile, name)))
        for name, group in table(self.poetry, "group").items():
            groups.setdefault(("poetry", name), []).extend(poetry_lines(table(group, "dependencies")))
        for name, lines in table(self.tool, "pdm", "dev-dependencies").items():
            groups["pdm", name] = strings(lines)
        return {key: lines for key, lines in groups.items() if lines}

    @property
    def lock_file(self) -> str:
        return next(filter(self.folder.has, LOCK_TOOLS), "")

    @property
    def build_requirements(self) -> list[str]:
        return strings(self.pyproject, "build-system", "requires") + strings(self.setup_py, "setup_requires")

    @property
    def indexes(self) -> list[str]:
        """Beside the default one, which the user's settings choose."""
        sources = items(self.poetry, "source") + items(self.pipfile, "source") + items(self.tool, "pdm", "source")
        urls = (string(source, "url") for source in sources if string(source, "name").lower() not in ("pypi", ""))
        return [url for url in urls if re.match(r"https?://[^$]+$", url)]

    @cached_property
    def conda(self) -> list[object]:
        """The dependencies of its conda environment."""
        return [
            item
            for name in self.folder.names(*CONDA_FILES)
            for item in items(read_yaml(self.folder, name), "dependencies")
        ]

    @cached_property
    def is_package(self) -> bool:
        """Whether the project can be installed. Many applications have a pyproject.toml and cannot."""
        folder, pyproject = self.folder, self.pyproject
        if False in (
            dig(self.tool, "uv", "package"),
            self.poetry.get("package-mode"),
            dig(self.tool, "pdm", "distribution"),
        ):
            return False
        if self.poetry:
            module = self.name.replace("-", "_")
            return "packages" in self.poetry or any(
                module in map(str.lower, place.subfolders()) or place.has(f"{module}.py")
                for place in (folder, folder / "src")
            )
        if "setuptools" in (source := folder.text("setup.py")) or "distutils" in source or self.setup_py:
            return True
        if "build-system" in pyproject:
            return "project" in pyproject or "metadata" in self.setup_cfg or "flit" in self.tool
        return "project" in pyproject and ("src" in folder.subfolders() or "setuptools" in self.tool)


def package_name(requirement: str) -> str:
    return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def listed(value: object) -> list[str]:
    """A list, or the lines of a text, without comments."""
    lines = value.splitlines() if isinstance(value, str) else strings(value)
    return [text for line in lines if (text := re.sub(r"(^|\s)#.*", "", line).strip())]


def setup_arguments(source: str) -> Table:
    """The keyword arguments in a setup.py, as far as they can be told without running it."""
    nodes = syntax_nodes(source)
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def value(node: ast.expr | None, depth: int = 0) -> object:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if depth < 3:
                return value(assigned.get(node.id), depth + 1)
            case ast.List() | ast.Tuple():
                return [value(item, depth) for item in node.elts]
            case ast.BinOp():
                return items(value(node.left, depth)) + items(value(node.right, depth))
            case ast.Dict():
                return {str(value(key)): value(item, depth) for key, item in zip(node.keys, node.values, strict=True)}
        return None

    return {node.arg: value(node.value) for node in nodes if isinstance(node, ast.keyword) and node.arg}


def poetry_lines(dependencies: Table) -> Iterator[str]:
    """A Pipfile's tables have the same form."""
    for name, wanted in dependencies.items():
        if name == "python" or dig(wanted, "optional") or string(wanted, "path") in (".", "./"):
            continue
        extras = f"[{','.join(names)}]" if (names := strings(wanted, "extras")) else ""
        if url := string(wanted, "git"):
            revision = string(wanted, "rev") or string(wanted, "ref") or string(wanted, "tag")
            revision = revision or string(wanted, "branch")
            source = f" @ git+{url}@{revision}" if revision else f" @ git+{url}"
        elif place := string(wanted, "url") or string(wanted, "path"):
            source = f" @ {place}"
        else:
            source = poetry_range(string(wanted) or string(wanted, "version"))
        bounds = re.findall(r"([<>=!~]+)([\d.*]+)", poetry_range(string(wanted, "python")))
        markers = [f"python_full_version {sign} '{version}'" for sign, version in bounds]
        if platform := string(wanted, "platform"):
            markers.append(f"sys_platform == '{platform}'")
        if platform := string(wanted, "sys_platform"):
            markers.append(f"sys_platform {platform}")
        if marker := string(wanted, "markers"):
            markers.append(f"({marker})")
        yield f"{name}{extras}{source}" + (f" ; {' and '.join(markers)}" if markers else "")


def poetry_range(constraint: str) -> str:
    """In the standard notation, which has no "or": a choice of ranges is left open."""
    clauses = []
    for sign, version in re.findall(r"([\^~<>=!]*) *(\d[\w.*+]*)", "" if "|" in constraint else constraint):
        if sign in ("^", "~"):
            numbers = [int(number) for number in re.findall(r"\d+", version)[:3]]
            first_nonzero = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
            place = first_nonzero if sign == "^" else min(1, len(numbers) - 1)
            limit = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
            clauses.append(f">={version.removesuffix('.*')},<{limit}")
        else:
            clauses.append(f"{'==' if sign in ('', '=') else sign}{version}")
    return ",".join(clauses)
