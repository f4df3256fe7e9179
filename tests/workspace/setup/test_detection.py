"""From a tree's files to an image, commands and checks."""

import subprocess
import tomllib

import pytest

from coder.core.errors import UsageError
from coder.workspace.setup.changes import missing_install
from coder.workspace.setup.plan import detect
from coder.workspace.setup.python.manifests import poetry_range
from coder.workspace.starter import starter_policy
from sandbox.build_context import DockerBuild

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\n'
POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\npython = "^3.9"\nsix = "^1.2"\n'
TESTS = {"tests/test_app.py": ""}
CRATE = '[package]\nname = "app"\n[dependencies]\nlog = "0.4"\n'
NODE = '{"scripts": {"test": "node --test"}, "dependencies": {"ms": "2"}}'

INSTALLS = {
    "a test extra, not dev": (
        {"pyproject.toml": PACKAGE + '[project.optional-dependencies]\ntest = ["pytest"]\ndev = ["mypy"]'},
        "uv_install.py -e '.[test]'\n",
    ),
    "dev where nothing else is": (
        {"pyproject.toml": PACKAGE + '[dependency-groups]\ndev = ["six"]\ndocs = ["sphinx"]', **TESTS},
        "uv_install.py -e . --group dev pytest\n",
    ),
    "the extras that the project's scripts install": (
        {
            "pyproject.toml": PACKAGE + '[project.optional-dependencies]\nyaml = ["a"]\ndocs = ["b"]',
            "Makefile": "test:\n\tuv run --all-extras pytest",
        },
        "uv_install.py -e '.[yaml]' pytest\n",
    ),
    "tox": (
        {"pyproject.toml": PACKAGE, "tox.ini": "[testenv]\ndeps =\n six>=1 # why\n py38: mock\n {[a]deps}\n"},
        "uv_install.py -e . 'six>=1'\n",
    ),
    "setup.py": (
        {"setup.py": "from setuptools import setup\nT = ['a']\nsetup(extras_require={'tests': T + ['b']})"},
        "uv_install.py -e '.[tests]'\n",
    ),
    "requirements files": (
        {"requirements.txt": "six\r\n".encode("utf-16"), "requirements/test.txt": "a", "requirements/docs.txt": "b"},
        "uv_install.py --import-from . -r requirements/test.txt -r requirements.txt\n",
    ),
    "another letter case": ({"Requirements.txt": "six"}, "uv_install.py --import-from . -r Requirements.txt\n"),
    "not a package": (
        {"pyproject.toml": '\ufeff[project]\r\nname = "app"\r\ndependencies = ["six"]'},
        "uv_install.py --import-from . -r pyproject.toml\n",
    ),
    "a Poetry application": ({"pyproject.toml": POETRY}, "uv_install.py --import-from . 'six>=1.2,<2'\n"),
    "a Poetry package": ({"pyproject.toml": POETRY, "app/__init__.py": ""}, "uv_install.py -e .\n"),
    "a lock file": ({"pyproject.toml": PACKAGE, "uv.lock": ""}, "--lock uv.lock -e ."),
    "a lock file's own tool": (
        {"pyproject.toml": PACKAGE + '[project.optional-dependencies]\ntest = ["six"]', "pdm.lock": ""},
        "--skip=:all --prod --group=test' --locked -e '.[test]'\n",
    ),
    "a uv workspace": (
        {"pyproject.toml": PACKAGE + '[tool.uv.workspace]\nmembers = ["p/*"]', "p/a/pyproject.toml": PACKAGE},
        "uv_install.py -e . -e ./p/a\n",
    ),
    "a version from git": (
        {"pyproject.toml": PACKAGE.replace("hatchling", "setuptools_scm[toml]"), "PKG-INFO": "Version: 1.2\n"},
        "SETUPTOOLS_SCM_PRETEND_VERSION=1.2 python",
    ),
    "a version from the changelog": (
        {"pyproject.toml": PACKAGE.replace("hatchling", "hatch-vcs"), "CHANGES.md": "# Changes\n## [2.1.0]\n## 1.0"},
        "SETUPTOOLS_SCM_PRETEND_VERSION=2.999.0 python",
    ),
    "an odd folder": ({"it's $(a)/Cargo.toml": CRATE}, "cd './it'\"'\"'s $(a)' && cargo fetch"),
    "pnpm": ({"package.json": NODE, "pnpm-lock.yaml": ""}, "pnpm install"),
    "yarn": ({"package.json": NODE, "yarn.lock": ""}, "yarn install"),
    "go": ({"go.mod": "module a\ngo 1.22\n"}, "go mod download"),
}


@pytest.mark.parametrize(("files", "expected"), INSTALLS.values(), ids=INSTALLS)
def test_what_is_installed(repository, files, expected):
    plan = repository.plan(files)
    script = "\n".join([*plan.commands, ""])
    assert expected in script
    subprocess.run(["bash", "-n", "-c", "\n".join([script, *(check.trial for check in plan.checks)])], check=True)


@pytest.mark.parametrize(
    "files",
    [
        {"calc.py": "", **TESTS},
        {"pyproject.toml": "[tool.ruff]\nline-length = 90"},
        {"pyproject.toml": "project = 1\ntool = [2]\ndependency-groups = 3", "package.json": "[]"},
        {"examples/Cargo.toml": CRATE, "docs/requirements.txt": "sphinx", "a/b/package.json": NODE},
        {"secret/Cargo.toml": CRATE},
    ],
)
def test_no_project_needs_no_consent(repository, files):
    repository.use_policy('[paths]\nhidden = ["secret/"]')
    plan = repository.plan(files)
    assert (plan.commands, plan.checks, list(plan.widenings(repository.policy))) == ((), (), [])


def test_several_toolchains_share_one_environment(repository):
    plan = repository.plan({"backend/requirements.txt": "django", "backend/manage.py": "", "web/package.json": NODE})
    assert [check.command for check in plan.checks] == ["cd ./web && npm test", "cd ./backend && python manage.py test"]
    assert plan.requirements == ("ms@2", "django")


def test_the_root_of_a_go_workspace_is_no_module(repository):
    plan = repository.plan({"go.work": "go 1.22\nuse ./a\n", "go.work.sum": "", "a/go.mod": "module a\n"})
    assert [check.command for check in plan.checks] == ["go test ./a/..."]


@pytest.mark.parametrize("beside", [{"pyproject.toml": PACKAGE}, {"Pipfile": '[packages]\nsix = "*"'}])
def test_a_package_json_for_a_formatter_is_passed_over(repository, beside):
    plan = repository.plan({**beside, "package.json": '{"devDependencies": {"prettier": "3"}}'})
    assert "npm" not in "".join(plan.commands)


def test_a_devcontainer_with_comments_and_the_policy_before_it(repository):
    settings = (
        '{ // note\n"a": "//,]", /* b */ "build": {"dockerfile": "Dockerfile", "args": {"V": "1", "T": "${x}",},},}'
    )
    files = {".devcontainer/devcontainer.json": settings, ".devcontainer/Dockerfile": "FROM a", "Cargo.toml": CRATE}
    plan = repository.plan(files)
    assert plan.build == DockerBuild(".devcontainer/Dockerfile", ".devcontainer", {"V": "1"})
    changed = repository.plan(files | {".devcontainer/Dockerfile": "FROM b"})
    assert set(changed.widenings(repository.policy)) - set(plan.widenings(repository.policy))
    repository.use_policy('[sandbox]\nimage = "own"\n[setup]\ncommands = ["make"]')
    plan = repository.plan(files)
    assert (plan.build, plan.commands, plan.env) == (None, ("make",), {})


def test_a_broken_manifest_is_named_unless_the_policy_has_commands(repository):
    with pytest.raises(UsageError, match=r"api/pyproject\.toml cannot be read"):
        repository.plan({"api/pyproject.toml": "[project"})
    with pytest.raises(UsageError, match=r"(?s)tox\.ini cannot be read.*line +2"):
        repository.plan({"tox.ini": "[testenv]\ndeps\n  pytest\n"})
    repository.use_policy("[setup]\ncommands = []")
    assert repository.plan({"api/pyproject.toml": "[project"}).commands == ()


def test_only_manifests_decide_a_rebuild(repository):
    files = {"requirements.txt": "-r pins/all.txt", "pins/all.txt": "six", "app.py": ""}
    assert repository.plan(files) == repository.plan(files | {"app.py": "changed"})
    assert repository.plan(files).manifests != repository.plan(files | {"pins/all.txt": "attrs"}).manifests


@pytest.mark.parametrize(
    ("policy", "files", "read"),
    [
        ('setup.commands = ["sh ./scripts/deps.sh; true"]', {}, "scripts/deps.sh"),
        ('setup.commands = ["make deps"]', {}, "Makefile"),
        ('sandbox.dockerfile = "Dockerfile"', {"Dockerfile": "COPY a.txt \\\n apt.txt /\nCMD app.py"}, "apt.txt"),
        ("", {".devcontainer.json": '{"dockerFile": "D", "context": "env"}', "D": 'ADD ["a.sh", "/"]'}, "env/a.sh"),
        ("", {"pyproject.toml": PACKAGE + '[tool.setuptools.dynamic]\ndependencies.file = "reqs.in"'}, "reqs.in"),
        ("", {"setup.py": "setup(install_requires=read('requirements', 'prod.txt'))"}, "requirements/prod.txt"),
        ("", {"pyproject.toml": PACKAGE + '[tool.uv.sources]\nlib = {path = "a/lib"}'}, "a/lib/pyproject.toml"),
        ("", {"requirements.txt": "-e ./a/lib"}, "a/lib/setup.py"),
        ("", {"package.json": NODE}, ".yarnrc.yml"),
    ],
)
def test_a_file_that_set_up_reads_decides_a_rebuild(repository, policy, files, read):
    repository.use_policy(policy)
    files = files | {read: "one", "app.py": ""}
    assert repository.plan(files) == repository.plan(files | {"app.py": "changed"})
    assert repository.plan(files).manifests != repository.plan(files | {read: "two"}).manifests


@pytest.mark.parametrize(
    ("dockerfile", "changed", "is_new_image", "needs_install"),
    [
        ("COPY . /app\nRUN pip install /app", "lib/a.py", True, True),
        ("RUN apt-get update\nCOPY . .", "lib/a.py", True, False),
        ('COPY --chown=1:1 ["lib", "/lib"]\nRUN make', "lib/a.py", True, True),
        ("COPY lib/ /lib/\nRUN make", "library.py", False, False),
        ("ARG PART=lib\nADD ./${PART} /x\nRUN make", "lib/a.py", True, True),
        ("COPY li[a-z]*.py ./\nRUN make", "library.py", True, True),
        ("COPY --from=other lib /lib\nRUN make", "lib/a.py", False, False),
    ],
)
def test_an_image_never_holds_another_trees_files(repository, dockerfile, changed, is_new_image, needs_install):
    repository.use_policy('sandbox.dockerfile = "Dockerfile"')
    files = {"Dockerfile": dockerfile, "lib/a.py": "", "library.py": ""}
    edited = files | {changed: "new"}
    old, new = repository.plan(files), repository.plan(edited)

    missing = missing_install(repository.view, repository.policy, old, repository.tree(files), repository.tree(edited))

    assert ((old.manifests, old.copied) != (new.manifests, new.copied), bool(missing)) == (is_new_image, needs_install)


def test_the_starters_comments_are_the_detected_commands(repository):
    plan = repository.plan({"pyproject.toml": PACKAGE, "uv.lock": "", **TESTS})
    table = starter_policy([], [], plan).partition("# [setup]\n")[2].partition("\n\n")[0]
    assert tomllib.loads(f"\n{table}".replace("\n# ", "\n"))["commands"] == list(plan.commands)


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [("^0.2.3", ">=0.2.3,<0.3"), ("~1.2", ">=1.2,<1.3"), ("1.*", "==1.*"), ("*", ""), (">= 1, < 2", ">=1,<2")],
)
def test_poetry_ranges(poetry, standard):
    assert poetry_range(poetry) == standard


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"app.py": "import six"}, None),
        ({"pyproject.toml": PACKAGE + "[tool.ruff]\nline-length = 90"}, None),
        ({"pyproject.toml": PACKAGE + "dependencies = ["}, ("pyproject.toml", ())),
        ({"Cargo.lock": ""}, ("the change to Cargo.lock", ("Cargo.lock",))),
        ({".devcontainer.json": '{"image": "a"}'}, ("the change to .devcontainer.json", ())),
        (
            {"pyproject.toml": PACKAGE + 'dependencies = ["six"]', ".devcontainer.json": '{"image": "a"}', "b.py": ""},
            ("six", ("pyproject.toml",)),
        ),
        (
            {"requirements/test.txt": "-i https://example.com\n"},
            ("-i https://example.com", ("requirements/test.txt",)),
        ),
        ({"Cargo.toml": CRATE + 'libc = "0.2"'}, ("libc 0.2", ("Cargo.toml",))),
    ],
)
def test_what_needs_an_install(repository, edits, expected):
    old = repository.tree({"pyproject.toml": PACKAGE, "Cargo.toml": CRATE})
    view, policy = repository.view, repository.policy
    missing = missing_install(view, policy, detect(view, policy, old), old, repository.tree(edits, old))
    assert (missing and (missing.subject, missing.manifests)) == expected
