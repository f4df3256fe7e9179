"""What set-up leaves of an index's address, and of the tree that it ran on."""

import gzip
import io
import json
import tarfile

import pytest

from coder.workspace.setup.indexes import addresses_to_mask
from sandbox.guest.traces import mask_file, masked, secrets_in
from tests.support.web import WHEEL, Handler, Server, loopback_settings, wheel

TOKEN = "planted0token0123"
# One of npm's own source files has the word.
EVERYWHERE = "grep -rsal --exclude=reify.js planted /workspace /home /opt /root /etc /var /tmp /usr/local; true"


@pytest.mark.parametrize(
    ("address", "written", "left"),
    [
        ("https://i.test/word/", "https://i.test/word/a/-/a.tgz", "https://i.test/xxxx/a/-/a.tgz"),
        ("https://i.test/t/word/simple", r"https:\/\/i.test\/t\/word\/files", r"https:\/\/i.test\/xxxxxxx\/files"),
        ("https://i.test:8443/word", "url=https%3A%2F%2Fi.test%3A8443%2Fword%2Fa", "%3A8443%2Fxxxx%2Fa"),
        (f"https://i.test/{TOKEN}/go", f"https://files.test/a.zip?key={TOKEN}", "a.zip?key=" + "x" * len(TOKEN)),
        ("https://i.test/word", "a word, https://i.test/wordy", "a word, https://i.test/wordy"),
        ("https://i.test/simple/", "DEFAULT = 'https://i.test/simple'", "DEFAULT = 'https://i.test/simple'"),
    ],
)
def test_the_private_part_of_an_address_is_masked(address, written, left):
    clean = masked(written.encode(), secrets_in(address)).decode()
    assert clean.endswith(left) and len(clean) == len(written)


def test_a_compressed_state_file_is_masked_and_keeps_its_time(tmp_path):
    (state := tmp_path / "install-state.gz").write_bytes(gzip.compress(b"https://i.test/word/a " * 20))
    before = state.stat().st_mtime_ns
    mask_file(str(state), list(secrets_in("https://i.test/word")))
    assert (gzip.decompress(state.read_bytes()), state.stat().st_mtime_ns) == (b"https://i.test/xxxx/a " * 20, before)


def test_every_tools_address_is_listed_but_not_a_granted_services():
    env = {"GOPROXY": "https://go.test/a,direct", "UV_INDEX": "ours=https://uv.test/b http://127.0.0.1:41129/c"}
    files = {"config.toml": b'index = "sparse+https://cargo.test/d/"'}
    [listed] = addresses_to_mask(env, files, in_use=["http://127.0.0.1:41129"]).values()
    assert sorted(listed.split()) == [b"https://cargo.test/d/", b"https://go.test/a", b"https://uv.test/b"]


def npm_package():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in {
            "package.json": b'{"name": "one", "version": "1.0.0"}',
            "index.js": b"exports.n = 1",
        }.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class Registry(Handler):
    def do_GET(self):
        if self.path == "/planted/one":
            tarball = f"http://{self.headers['Host']}/planted/one/-/one-1.0.0.tgz"
            version = {"name": "one", "version": "1.0.0", "dist": {"tarball": tarball}}
            page = {"name": "one", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            self.reply(json.dumps(page).encode(), headers={"Content-Type": "application/json"})
        elif self.path == "/planted/one/-/one-1.0.0.tgz":
            self.reply(npm_package())
        elif self.path == f"/{TOKEN}/{WHEEL}":
            self.reply(wheel())
        else:
            self.reply(status=404)


@pytest.fixture
def registry(project):
    project.settings(loopback_settings("index.test"))
    with Server(Registry) as server:
        yield f"http://index.test:{server.port}"


@pytest.mark.slow
def test_npm_keeps_no_address_and_its_packages_survive_a_rebuild(project, registry):
    package = {"dependencies": {"one": "1"}, "scripts": {"test": "true", "postinstall": "cp source built"}}
    project.commit({"package.json": json.dumps(package), "source": "first"})
    project.coder("trust", "--yes")
    script = f"""node -p 'require("one").n'; cat built; {EVERYWHERE}"""
    assert project.shell(script, npm_config_registry=f"{registry}/planted/") == "1\nfirst"

    project.commit({"source": "second"})
    assert project.shell(script, npm_config_registry=f"{registry}/planted/") == "1\nsecond"


@pytest.mark.slow
def test_modern_yarn_reaches_its_registry_and_keeps_no_address(project, registry):
    settings = "unsafeHttpWhitelist: [index.test]\nenableTelemetry: false\n"
    project.commit({"package.json": '{"dependencies": {"one": "1"}}', ".yarnrc.yml": settings})
    project.policy('[setup]\ntools = ["yarn=4"]\ncommands = ["yarn install"]')
    script = f"""yarn node -p 'require("one").n'; {EVERYWHERE}"""
    assert project.shell(script, npm_config_registry=f"{registry}/planted/") == "1\n"


@pytest.mark.slow
def test_own_commands_keep_no_address_whichever_tool_writes_it_down(project, registry):
    commands = [
        f"python3 -m pip install --no-index --no-deps --target /opt/by-pip $PIP_EXTRA_INDEX_URL/{WHEEL}",
        "env > /etc/saved; cp /etc/saved copied; chmod a-w copied",
    ]
    project.policy(f"[setup]\ncommands = {json.dumps(commands)}")
    indexes = {"PIP_EXTRA_INDEX_URL": f"{registry}/{TOKEN}", "GOPROXY": f"{registry}/planted-go,direct"}
    seen = project.shell(f"cat /opt/by-pip/greeting.py /opt/by-pip/*/direct_url.json; {EVERYWHERE}", **indexes)
    assert "hello from a wheel" in seen and seen.endswith(f'{"x" * len(TOKEN)}/{WHEEL}"}}')


@pytest.mark.slow
def test_the_log_of_a_failed_install_holds_no_address(project, registry):
    project.policy('[setup]\ncommands = ["python3 -m pip install $PIP_EXTRA_INDEX_URL/absent.zip"]')
    told = project.coder("run", "--", "true", expect=125, PIP_EXTRA_INDEX_URL=f"{registry}/planted").stderr
    assert f"{registry}/xxxxxxx/absent.zip" in told and "planted" not in told


@pytest.mark.slow
def test_an_earlier_readme_is_not_in_the_packages_metadata(project):
    pyproject = '[build-system]\nrequires = ["setuptools"]\n[tool.setuptools]\npy-modules = ["calc"]\n'
    pyproject += '[project]\nname = "calc"\nversion = "7"\nreadme = "README.md"\n'
    project.commit({"pyproject.toml": pyproject, "README.md": "# Calc\n\nplanted\n", "planted-name.txt": ""})
    project.coder("trust", "--yes")
    project.shell("true")
    (project.root / "planted-name.txt").unlink()
    project.commit({"README.md": "# Calc\n"})

    version = "python -c 'from importlib.metadata import version; print(version(\"calc\"))'"
    seen = project.coder(
        "run", "--", "sh", "-c", f"{version}; grep -rsal planted /workspace /opt/venv/lib/*/*/calc*; true"
    )

    assert seen.stdout == "7\n" and "Set-up" not in seen.stderr


@pytest.mark.slow
def test_what_was_compiled_from_an_earlier_commit_is_gone(project):
    """The check's trial stands where a compiler would: it caches one product of the project, and one of a library."""
    test = "mkdir -p ~/.cache/cc; { pwd; cat keys.py; } > ~/.cache/cc/own; echo library > ~/.cache/cc/other"
    conftest = f"import os\nimport keys\nos.system({test!r})\n"
    project.commit({"requirements.txt": "pytest\n", "conftest.py": conftest, "keys.py": "KEY = 'planted'\n"})
    project.coder("trust", "--yes")
    search = "grep -rsal planted /workspace/keys.py /workspace/__pycache__ /home /var/cache/pycache/workspace; true"
    before = project.shell(search)
    assert ".cache/cc/own" in before and ".pyc" in before

    project.commit({"keys.py": "KEY = None\n"})
    seen = project.coder("run", "--", "sh", "-c", f"cat ~/.cache/cc/*; {search}")

    assert seen.stdout == "library\n" and "Set-up" not in seen.stderr
