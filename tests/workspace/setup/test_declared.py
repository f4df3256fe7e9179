"""What a project has written down, in its task runners and its CI, decides the plan."""

import textwrap

import pytest

from coder.core.errors import UsageError
from coder.workspace.setup.ecosystem import Tool
from policies.globs import GlobList

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\n'
APP = {"pyproject.toml": PACKAGE, "tests/test_app.py": "", "src/app.py": ""}
PYTEST = "python -m pytest -q --continue-on-collection-errors"
TOX = """
[tox]
envlist = lint, py{310,311}-dj{42,52,main}, py312-dj60
[base]
deps = six
[testenv]
deps =
    {[base]deps}
    dj42: Django==4.2
    dj{52,60}: Django>=5.2
    djmain: https://example.com/main.zip
    !py311: mock
setenv =
    COVERAGE_FILE = .coverage.{envname}
    MODE = {env:MODE:quick}
commands =
    coverage run -m django test --failfast --settings=tests.settings {posargs}
    coverage report --fail-under=100
"""


def workflow(steps, job="", name="tests"):
    text = f"jobs:\n  build:\n    runs-on: ubuntu-latest\n    {job}\n    steps:\n{textwrap.indent(steps, ' ' * 6)}"
    return {f".github/workflows/{name}.yml": text}


CHECKS = {
    "tox": ({"tox.ini": TOX}, "MODE=quick python -m django test --settings=tests.settings"),
    "tox's way to do without a database server": (
        {"tox.ini": "[testenv]\ncommands = pytest\n[testenv:types]\nsetenv =\n A = b\n DB = sqlite"},
        f"DB=sqlite {PYTEST}",
    ),
    "tox in TOML": (
        {"tox.toml": '[env_run_base]\ncommands = [["pytest", "-x", {replace = "posargs", default = ["tests"]}]]'},
        f"{PYTEST} tests",
    ),
    "tox with several runs": (
        {"tox.ini": "[testenv]\ncommands =\n pytest tests\n pytest --doctest-modules src\n"},
        f"{PYTEST} tests src",
    ),
    "a folder that the commit lacks": (
        {"tox.ini": "[testenv]\nchangedir = {envtmpdir}\ncommands = pytest {toxinidir}/tests"},
        f"{PYTEST} tests",
    ),
    "hatch": (
        {"pyproject.toml": PACKAGE + "[tool.hatch.envs.test.scripts]\ntest = 'all'\nall = 'python -m unittest -f'"},
        "python -m unittest",
    ),
    "pdm": (
        {"pyproject.toml": PACKAGE + "[tool.pdm.scripts]\ntest = {cmd = 'pytest tests/', env = {PYTHONPATH = 'src'}}"},
        f"PYTHONPATH=src:$PYTHONPATH {PYTEST} tests",
    ),
    "nox": (
        {"noxfile.py": "def tests(s):\n s.run('pytest', '--cov', 'src', '-m', 'not slow', *s.posargs, env={'A': 'b'})"},
        f"A=b {PYTEST} -m 'not slow'",
    ),
    "make, saved on Windows": (
        {"Makefile": "\ufeffARGS = --doctest-modules\r\ntest: lint\r\n\t@$(PYTHON) pytest $(ARGS) src; codecov\r\n"},
        f"{PYTEST} --doctest-modules src",
    ),
    "a script that CI calls": (
        workflow("- run: scripts/test") | {"scripts/test": "#!/bin/sh\nexport A=b\n${PREFIX}coverage run -m pytest $@"},
        f"A=b {PYTEST}",
    ),
    "just": ({"justfile": "test *args:\n  uv run --with pytest pytest tests {{args}}\n"}, f"{PYTEST} tests"),
    "a workflow": (
        workflow("- run: pip install pytest\n- run: TZ=UTC pytest -n 2 tests\n  env: {KEY: '${{ secrets.KEY }}'}"),
        f"TZ=UTC {PYTEST} tests",
    ),
    "a job with a database": (workflow("- run: DB=postgres pytest", "services: {db: {image: postgres}}"), PYTEST),
    "gitlab": (
        {".gitlab-ci.yml": "test:\n  script:\n    - python -m unittest discover"},
        "python -m unittest discover",
    ),
    "text that looks like a command": (workflow("- run: A='b; c' pytest"), f"A='b; c' {PYTEST}"),
    "pytest's own settings": (
        {"pytest.ini": "[pytest]\naddopts = -x --cov-fail-under=90\nmarkers =\n network: needs it\n slow\n"},
        f"{PYTEST} --maxfail=0 --no-cov -m 'not network'",
    ),
    "a broken workflow": ({".github/workflows/ci.yml": "jobs: [\n"}, PYTEST),
    "a workflow of odd shapes": ({".github/workflows/ci.yml": "jobs: {a: 1, b: {steps: [1, {run: [2]}]}}"}, PYTEST),
    "aliases without end": (
        {
            ".github/workflows/ci.yml": "a0: &a0 x\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
        },
        PYTEST,
    ),
    "references without end": ({"tox.ini": "[testenv]\ncommands = " + "{[testenv]commands}" * 50}, PYTEST),
}


@pytest.mark.parametrize(("files", "command"), CHECKS.values(), ids=CHECKS)
def test_the_check(repository, files, command):
    assert [check.command for check in repository.plan(APP | files).checks] == [command]


INSTALLS = {
    "tox's factors": ({"tox.ini": TOX}, "-e . six 'Django>=5.2'"),
    "what CI installs for the tests": (
        workflow("- run: pip install -U pip codecov mock\n- run: pytest"),
        "-e . mock pytest",
    ),
    "no tools for the docs": (
        {"pyproject.toml": PACKAGE + '[tool.pdm.dev-dependencies]\ndev = ["sphinx", "pytest<9"]'},
        "-e . 'pytest<9'",
    ),
    "a Pipfile": (
        {"pyproject.toml": "", "Pipfile": '[packages]\nsix = "*"\n[dev-packages]\npytest = "<9"', "Pipfile.lock": "{}"},
        "--lock Pipfile.lock --installer 'pipenv install --deploy --categories=packages,dev-packages' --import-from ."
        " --locked 'pytest<9' six",
    ),
    "tox that leaves the install to Poetry": (
        {
            "pyproject.toml": PACKAGE + '[tool.poetry.group.dev.dependencies]\npytest = "*"',
            "poetry.lock": "",
            "tox.ini": "[testenv]\ndeps =\n poetry\n six\ncommands =\n poetry install\n pytest",
        },
        "--lock poetry.lock --installer 'poetry install --no-root --no-interaction --only=dev' six"
        " --locked -e . pytest",
    ),
    "the groups that a task names": (
        {
            "pyproject.toml": PACKAGE + '[tool.poetry.group]\ndb.dependencies.six = "*"\ndocs.dependencies.furo = "*"',
            "Makefile": "test:\n\tpoetry install --with db,docs\n\tpytest",
        },
        "-e . six pytest",
    ),
    "a linter at its locked version": (
        {"ruff.toml": "", "uv.lock": '[[package]]\nname = "ruff"\nversion = "0.5.1"'},
        "--linters ruff==0.5.1",
    ),
    "a linter at its hook's version": (
        {".flake8": "", ".pre-commit-config.yaml": "- repo: https://example.com/PyCQA/flake8\n  rev: '7.1.0'"},
        "--linters flake8==7.1.0",
    ),
}


@pytest.mark.parametrize(("files", "arguments"), INSTALLS.values(), ids=INSTALLS)
def test_the_last_install(repository, files, arguments):
    assert repository.plan(APP | files).commands[-1].partition("uv_install.py ")[2] == arguments


def test_a_conda_environment_becomes_tools(repository):
    listed = "dependencies: [python=3.10, 'conda-forge::numpy=1.26=py310_0', 'scipy >=1', sphinx, pytest, {pip: [six]}]"
    plan = repository.plan({"environment.yml": listed, "tests/test_a.py": ""})
    assert plan.tools[0] == Tool("python", "3.10.*")
    assert plan.tools[2:] == (Tool("numpy", "1.26.*"), Tool("scipy", ">=1"), Tool("pytest"))
    assert plan.commands[-1].endswith("--beside-conda --import-from . six")


def test_any_language_gets_the_packages_locales_and_variables_of_its_tests(repository):
    steps = (
        "- run: sudo apt-get update && sudo apt-get install -y libz-dev texlive-full gcc-13 ${{ matrix.x }} > log\n"
        "- {run: apt install libmac, if: runner.os == 'macOS'}\n"
        "- {run: cargo test --all, env: {LANG: de_DE.UTF-8, RUSTFLAGS: -Dwarnings}}"
    )
    files = workflow(steps) | workflow("- run: apt install graphviz", name="docs")
    plan = repository.plan(files | {"Cargo.toml": '[package]\nname = "app"'})
    assert {"libz-dev", "locales"} <= set(plan.packages)
    assert not {"texlive-full", "gcc-13", "libmac", "graphviz", "log"} & set(plan.packages)
    assert any("localedef -i de_DE" in command for command in plan.toolchain)
    assert plan.checks[0].command.startswith("export LANG=de_DE.UTF-8 && cargo test")


@pytest.mark.parametrize(
    ("files", "tool", "versions"),
    [
        ({"package.json": '{"dependencies": {"a": "1"}}'}, "node", "20.*"),
        ({"package.json": '{"dependencies": {"a": "1"}, "engines": {"node": ">=22"}}'}, "node", "22.*"),
        ({"pom.xml": "<project/>"}, "java", "11.*"),
    ],
)
def test_ci_gives_the_version_that_a_manifest_does_not(repository, files, tool, versions):
    matrix = "strategy: {matrix: {node: [8, 20.x, 18, lts/*], java: [1.8, 11]}}"
    steps = "- with: {TOOL-version: '${{ matrix.TOOL }}'}".replace("TOOL", tool)
    assert repository.plan(files | workflow(steps, matrix)).tools[0].versions == versions


def test_a_makefile_does_not_make_a_package_json_mere_tooling(repository):
    plan = repository.plan({"Makefile": "all:", "package.json": '{"devDependencies": {"mocha": "3"}}'})
    assert plan.requirements == ("mocha@3",)


@pytest.mark.parametrize(
    ("required", "files", "versions"),
    [
        (">=3.9", {}, ">=3.9"),
        (">=3.6.*", {}, ">=3.8"),
        (">= 3.13", {}, "3.13.*"),
        (">=3.12.4", {}, "3.12.*,>=3.12.4"),
        ("<3.11", {}, "3.10.*"),
        ("", {".python-version": "3.13.1\n"}, "3.13.*"),
        (">=3.12", {".python-version": "3.9\n"}, "3.12.*"),
        (">=3.6", workflow("- with: {python-version: 3.7}"), "3.8.*"),
        ("", workflow("- with: {python-version: 3.10}"), "3.10.*"),
    ],
)
def test_the_version_of_python(repository, required, files, versions):
    plan = repository.plan(files | {"pyproject.toml": f'{PACKAGE}requires-python = "{required}"'})
    assert plan.tools[0][:2] == ("python", versions)


def test_no_python_that_the_project_rules_out_is_used(repository):
    files = {"pyproject.toml": PACKAGE + 'requires-python = "<3.7"'}
    with pytest.raises(UsageError, match=r"No Python from 3\.8 .*<3\.7"):
        repository.plan(files)
    repository.use_policy('setup.commands = ["true"]')
    assert repository.plan(files).commands == ("true",)


def member(path, *dependencies, requirements=None):
    pyproject = PACKAGE.replace("app", path.rpartition("/")[2]) + f"dependencies = {list(dependencies)}"
    files = {f"{path}/pyproject.toml": pyproject, f"{path}/tests/test_it.py": ""}
    return files | ({f"{path}/test-requirements.txt": requirements} if requirements else {})


MEMBERS = member("libs/core") | member("libs/api", "core") | member("libs/web", "api") | member("libs/lone")


@pytest.mark.parametrize("root", [{}, {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]'}])
@pytest.mark.parametrize(
    ("changed", "checked"),
    [
        ("libs/core/a.py", {"core", "api", "web"}),
        ("libs/web/a.py", {"web"}),
        ("libs/lone/deep/a.py", {"lone"}),
        ("shared/a.py", {"core", "api", "web", "lone"}),
        ("conftest.py", {"core", "api", "web", "lone"}),
    ],
)
def test_a_check_runs_for_its_member_what_that_uses_and_shared_files(repository, root, changed, checked):
    checks = repository.plan(MEMBERS | root).checks
    running = (check for check in checks if GlobList(check.paths, str.casefold, grants=True).match(changed))
    assert {check.command.split()[1].rpartition("/")[2] for check in running} == checked


def test_members_with_their_own_pins_are_installed_apart(repository):
    files = member("a", requirements="six==1.15") | member("b", "a", requirements="six==1.16")
    plan = repository.plan(files | {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["a", "b"]'})
    assert [command.replace("python /tmp/.coder/uv_install.py", "install") for command in plan.commands[1:]] == [
        "install --import-from . -e ./a -e ./b",
        "cd ./a && install --venv /opt/venvs/a -e . -r test-requirements.txt pytest",
        "cd ./b && install --venv /opt/venvs/b -e . -r test-requirements.txt -e ../a pytest",
    ]
    assert plan.checks[1].command == f"cd ./b && PATH=/opt/venvs/b/bin:$PATH {PYTEST}"


def test_a_check_runs_for_a_project_in_another_language_that_its_manifest_names(repository):
    crates = {f"{name}/Cargo.toml": f'[package]\nname = "{name}"' for name in ("engine", "cli")}
    files = member("py")
    files["py/pyproject.toml"] += '\n[tool.maturin]\nmanifest-path = "../engine/Cargo.toml"'
    assert repository.plan(files | crates).checks[-1].paths is None
    assert repository.plan(member("py") | crates).checks[-1].paths == ("*", "!/cli/**", "!/engine/**")


@pytest.mark.parametrize(
    "reach",
    [
        {"app/pytest.ini": "[pytest]\npythonpath = ../core\n"},
        {"app/tests/conftest.py": 'sys.path.append(str(ROOT / "core" / "src"))'},
        {"app/tests/deep/CMakeLists.txt": "add_executable(t ../../../core/lib.c)"},
    ],
)
def test_a_check_runs_for_a_project_that_any_of_its_files_reaches_into(repository, reach):
    files = member("app") | member("core") | member("other") | {"app/README.md": "See ../other."}
    assert repository.plan(files | reach).checks[0].paths == ("*", "!/other/**")


def test_no_other_project_changes_what_the_roots_lock_file_installs(repository):
    root = {"pyproject.toml": '[project]\nname = "root"\ndependencies = ["six"]', "uv.lock": "", "tests/test_a.py": ""}
    plan = repository.plan(root | member("app"))
    assert plan.checks[0].command.endswith("--ignore=app")
    installs = [command for command in plan.commands if "uv_install.py" in command]
    assert ["--venv /opt/venvs/app" in command for command in installs] == [False, True]


@pytest.mark.parametrize("manifest", ["Makefile", "pyproject.toml"])
def test_a_project_past_the_limit_is_not_verified_by_its_neighbours(repository, manifest):
    files = {}
    for name in "abcdefghi":
        plain = {f"{name}/Makefile": "test: a.o\n\t./a", f"{name}/a.c": ""}
        files |= plain if manifest == "Makefile" else member(name)
    *own, last = repository.plan(files).checks
    assert len(own) == 8 and last.command.endswith("false")
    assert [GlobList(last.paths, str.casefold, grants=True).match(f"{name}/a.c") for name in "hi"] == [None, "/i/"]


def test_make_runs_the_target_that_runs_what_another_builds(repository):
    [check] = repository.plan({"Makefile": "test: test.o\ncheck: test\n\t./test\n", "test.c": ""}).checks
    assert check.command == "coder-test make test check"


def test_a_declared_choice_of_tests_is_kept(repository):
    tox = {"tox.ini": '[testenv]\ncommands = pytest -k "not slow" tests', "tests/test_a.py": ""}
    assert "not slow" in repository.plan(tox).checks[0].command


def test_a_broken_conda_environment_is_named(repository):
    with pytest.raises(UsageError, match=r"environment\.yml cannot be read"):
        repository.plan({"environment.yml": "dependencies: [python"})


@pytest.mark.parametrize("names", ["a", "ab"])
def test_tests_at_the_root_can_import_each_project(repository, names):
    files = {"requirements.txt": "pytest", "tests/test_all.py": ""} | member("a") | member(names[-1])
    shared = [command for command in repository.plan(files).commands if "-e ." in command and "--venv" not in command]
    assert [command.split()[1] for command in shared] == [f"./{name}" for name in names]
