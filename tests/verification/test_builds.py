"""Tests and commands run in an environment that is built from their own tree."""

import pytest

from tests.support.model_server import edit, finish, run, write
from tests.support.project import FIX, NEW_TEST, TESTS, exit_code

# Stands for an installer: it records the manifest, and whatever else of the agent's it can see.
POLICY = '[setup]\ncommands = ["grep -v broken requirements.txt; { cat requirements.txt; ls; } > /opt/installed"]\n'
INSTALLED = "cat /opt/installed"


def prepare(project):
    project.commit({"requirements.txt": "first\n"})
    project.policy(POLICY + "[checks]\ncommands = []\n")


@pytest.mark.slow
def test_it_is_shown_installed_for_that_task_alone_and_reused(project, model):
    prepare(project)
    model.script([FIX, NEW_TEST, write("own", ""), write("requirements.txt", "first\nsecond\n"), run(INSTALLED)])
    model.script(finish(f"grep second /opt/installed && {TESTS}"), run(INSTALLED), finish())
    project.coder("fix", "317", expect=3)

    shown = project.coder("resume", "--answer", "all", expect=3).stdout
    assert "Install this? second" in shown
    assert "+second" in shown
    assert project.json("resume", "--answer", "yes")["verified"]

    assert model.results[-1].startswith("first\nsecond\ncalc.py\nissues\nrequirements.txt\ntests\n[Set-up ran again")
    assert "Set-up" not in project.coder("resume", "-m", "Look again").stderr
    assert "second" in model.results[-1]
    assert "second" not in project.shell(INSTALLED)


@pytest.mark.slow
def test_an_install_that_needs_the_rest_of_the_change_asks_again_with_all_of_it(project, model):
    project.commit({"requirements.txt": "calc.py\n"})
    project.policy('[setup]\ncommands = ["xargs ls < requirements.txt"]\n[checks]\ncommands = []\n')
    project.settings("confirm_writes = false\n")
    model.script([write("renamed.py", "NEW = 1\n"), write("requirements.txt", "renamed.py\n"), run("true")], finish())

    assert "NEW = 1" not in project.json("fix", "317", expect=3)["question"]["patch"]
    assert "NEW = 1" in project.json("resume", "--answer", "yes", expect=3)["question"]["patch"]
    project.coder("resume", "--answer", "yes")

    assert "Installed" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_unattended_or_failing_it_is_not_installed_and_the_model_is_told(project, model):
    prepare(project)
    steps = [write("requirements.txt", "broken\n"), run(INSTALLED), run("true")], finish()
    model.script(*steps, *steps)

    project.fix()
    assert "Not installed: broken" in model.requests[-1]["messages"][-1]["content"]
    assert model.results[1].startswith("first")
    project.settings("confirm_writes = false\n")
    project.coder("fix", "317", expect=3)
    project.coder("resume", "--answer", "yes")
    assert "Installing broken failed" in str(model.requests[-1])


@pytest.mark.parametrize(
    ("listed", "subject"),
    [("first\nno-such-package\n", "no-such-package"), ("", "the removal of first")],
)
@pytest.mark.slow
def test_a_dependency_that_was_never_installed_is_not_verified_until_it_is(project, model, listed, subject):
    prepare(project)
    model.script([FIX, NEW_TEST, write("requirements.txt", listed or "\n"), finish(TESTS)])

    result = project.fix()

    assert (result["verified"], result["reason"]) == (False, f"{subject} is not installed")
    assert f"coder resume {result['task']} --install" in project.coder("review").stdout
    assert project.json("resume", "--install")["verified"]


@pytest.mark.slow
def test_the_review_offers_the_install(project, model):
    prepare(project)
    model.script([FIX, NEW_TEST, write("requirements.txt", "first\nsecond\n"), finish(TESTS)])
    terminal = project.terminal("fix", "317", "--draft")

    terminal.expect("Press i to install it")
    terminal.send("i")
    terminal.expect("install and test again")
    terminal.send("y")
    terminal.expect("Verified: exactly")
    terminal.send("q")

    assert exit_code(terminal) == 0


@pytest.mark.slow
def test_with_no_set_up_a_new_dependency_cannot_be_verified(project, model):
    project.commit({"requirements.txt": "first\n"})
    project.policy("[setup]\ncommands = []\n[checks]\ncommands = []\n")
    model.script([FIX, NEW_TEST, write("requirements.txt", "first\nsecond\n"), finish(TESTS)])

    assert project.fix()["reason"] == "second is not installed: the policy's set-up has no command that would do it"


GENERATED = {
    "spec/add.txt": "a - b\n",
    "make.sh": 'echo "def add(a, b): return $(cat spec/*.txt more/*.txt 2>&-)" > calc.py && python3 calc.py\n',
    "more/README": "",
    ".gitignore": "calc.py\n",
}


def generating(project, before=""):
    project.git("rm", "-q", "calc.py")
    project.commit(GENERATED)
    project.policy(f'[setup]\ncommands = ["touch kept", "{before}sh make.sh"]\n[checks]\ncommands = ["{TESTS}"]\n')


@pytest.mark.slow
def test_what_set_up_generated_is_made_again_for_the_agent_the_verdict_and_a_new_commit(project, model):
    generating(project)
    model.script(
        [edit("spec/add.txt", "-", "+ ("), NEW_TEST, finish()],
        [edit("spec/add.txt", " (", ""), run("cat calc.py; ls kept"), finish()],
    )

    result = project.fix()

    assert (result["verified"], result["reproduced"]) == (True, True)
    assert "SyntaxError" in model.results[2]
    assert "a - b" in project.shell("cat calc.py")
    project.commit({"spec/add.txt": "a * b\n"})
    assert project.shell("cat calc.py; ls kept").split() == ["def", "add(a,", "b):", "return", "a", "*", "b", "kept"]
    project.commit({"README": "No step reads this."})
    assert "Set-up" not in project.coder("run", "--", "true").stderr
    project.commit({"more/first.txt": "found = 1\n"})
    assert "found" in project.shell("cat calc.py")


@pytest.mark.slow
def test_a_rebuild_that_needs_the_network_needs_consent_unless_it_is_for_a_commit(project, model):
    generating(project, before="printenv https_proxy; ")
    model.script([edit("spec/add.txt", "-", "+"), NEW_TEST, finish()])

    assert project.fix()["reason"] == "set-up builds from spec/add.txt, and cannot run again without the network"

    assert project.json("resume", "--install")["verified"]
    project.commit({"spec/add.txt": "a * b\n"})
    assert "a * b" in project.shell("cat calc.py")


FAST_C = """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a - b) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
SETUP_PY = """from setuptools import Extension, setup
setup(name="calc", py_modules=["calc"], ext_modules=[Extension("fast", ["fast.c"])])
"""


@pytest.mark.slow
def test_a_c_extension_is_compiled_from_the_tree_under_test(project, model):
    project.commit({"fast.c": FAST_C, "setup.py": SETUP_PY, "calc.py": "from fast import add\n"})
    project.coder("trust", "--yes")
    model.script([edit("fast.c", "long a, b;", "long a, b"), finish()], finish(), finish())
    model.script([edit("fast.c", "a - b", "a + b"), NEW_TEST, finish()])

    broken = project.fix()
    assert (broken["verified"], broken["reason"]) == (False, "set-up fails, offline, with the change to fast.c")
    assert "error: expected" in model.results[-1]
    right = project.fix()
    assert (right["verified"], right["reproduced"]) == (True, True)
    project.commit({"fast.c": FAST_C.replace("a - b", "a * b")})
    assert project.shell("python -c 'import fast; print(fast.add(3, 4))'") == "12\n"


@pytest.mark.slow
def test_a_package_is_renamed_and_its_dependency_bumped_in_one_change(project, model):
    manifest = (
        '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
        '[project]\nname = "{}"\nversion = "1"\ndescription = ""\ndependencies = ["six=={}"]\n'
    )
    project.commit({"pyproject.toml": manifest.format("before", "1.15.0"), "src/before/__init__.py": ""})
    project.coder("trust", "--yes")
    project.settings("confirm_writes = false\n")
    change = [run("mv src/before src/after"), write("pyproject.toml", manifest.format("after", "1.16.0"))]
    model.script(change, run("python -c 'import after, six; print(six.__version__)'"), finish())

    project.coder("fix", "317", expect=3)
    project.coder("resume", "--answer", "yes", expect=3)
    project.coder("resume", "--answer", "yes")

    assert any(result.startswith("1.16.0") for result in model.results)


COPIED = {
    "pyproject.toml": '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.11"\n'
    'core = { path = "third/party/core" }\n',
    "third/party/core/pyproject.toml": '[build-system]\nrequires = ["flit_core"]\n'
    'build-backend = "flit_core.buildapi"\n[project]\nname = "core"\nversion = "1"\ndescription = ""\n',
    "third/party/core/core.py": "print(1)\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["", '[setup]\ncommands = ["pip install poetry", "poetry lock && poetry install"]'])
def test_a_package_that_is_a_copy_of_a_folder_follows_each_change(project, model, policy):
    project.commit(COPIED)
    project.policy(policy)
    steps = [[edit("third/party/core/core.py", str(n - 1), str(n)), run("python -m core")] for n in (2, 3)]
    model.script(*steps, finish(), finish(), finish())
    project.fix()
    assert [model.results[n].split()[0] for n in (1, 3)] == ["2", "3"], model.results


HATCH_MANIFEST = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "calc"
dynamic = ["version"]
scripts = { calc = "calc:add" }
[tool.hatch]
version = { path = "generator.py" }
build.only-include = ["calc.py"]
"""
GENERATOR = '__version__ = "1"\nCODE = "print({})"\n'
HATCH_HOOK = """import runpy, tempfile
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        with tempfile.NamedTemporaryFile("w", delete=False) as made:
            made.write(runpy.run_path("generator.py")["CODE"])
        build_data["force_include_editable"][made.name] = "generated.py"
"""


@pytest.mark.slow
def test_python_that_an_editable_install_read_is_rebuilt_from_only_if_a_product_was_installed(project):
    project.commit({"pyproject.toml": HATCH_MANIFEST, "generator.py": GENERATOR.format(0)})
    project.coder("trust", "--yes")
    project.shell("true")
    project.commit({"generator.py": GENERATOR.format(1)})
    assert "Set-up" not in project.coder("run", "--", "true").stderr

    project.commit({"pyproject.toml": HATCH_MANIFEST + "build.hooks.custom = {}\n", "hatch_build.py": HATCH_HOOK})
    assert project.shell("python -m generated") == "1\n"
    project.commit({"generator.py": GENERATOR.format(2)})
    assert project.shell("python -m generated") == "2\n"
