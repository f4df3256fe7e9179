import os
import subprocess
import sys
import time

import keyring
import keyring.backend
import keyring.backends.null
import pytest

from coder.credentials.service import Service
from coder.credentials.sources import SourceError, Vault, open_source
from tests.support.auth_server import AuthServer, identity_token, private_pem


class MemoryKeyring(keyring.backends.null.Keyring):
    priority = 1

    def __init__(self):
        self.entries = {}

    def get_password(self, service, name):
        return self.entries.get((service, name))

    def set_password(self, service, name, secret):
        self.entries[service, name] = secret

    def delete_password(self, service, name):
        del self.entries[service, name]


@pytest.fixture(autouse=True)
def no_keyring(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.null.Keyring())


@pytest.fixture
def auth():
    with AuthServer() as server:
        yield server


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path)


@pytest.fixture
def source(auth, vault):
    def opened(repository=auth.REPOSITORY, write=False, **table):
        service = Service(name="work", kind="tracker", url=f"{auth.url}/api/v3", repository=repository, write=write)
        return open_source("work", table, service, vault)

    return opened


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "secret").write_text(f"\ufeff{text}\n", newline="\r\n")
        return {"file": str(tmp_path / "secret")}

    return save


def failure(source):
    with pytest.raises(SourceError) as caught:
        source.fetch()
    return str(caught.value), caught.value.final


def test_without_a_keyring_the_vault_uses_a_private_file_and_says_so(vault, tmp_path, source):
    assert failure(source()) == ("No secret is stored for work. Run `coder auth login work`.", True)
    assert "no OS keyring" in vault.set("work", "planted")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.json")] == [0o600]
    token = source().fetch()
    assert token.secret == "planted" and "planted" not in repr(token)
    assert vault.delete("work") and vault.get("work") is None


def test_keyring_entries_belong_to_one_home(tmp_path):
    keyring.set_keyring(backend := MemoryKeyring())
    first, second = Vault(tmp_path / "a"), Vault(tmp_path / "b")
    assert first.set("a/b", "planted") == second.set("a/b", "other") == "the OS keyring"
    assert (first.get("a/b"), first.names()) == ("planted", ["a/b"])
    assert [path.read_text() for path in tmp_path.rglob("*.json")] == ["{}", "{}"]
    first.delete("a/b")
    assert list(backend.entries.values()) == ["other"]


def test_a_miss_imports_nothing_heavy(tmp_path):
    code = "import sys, pathlib; from coder.credentials.sources import Vault; Vault(pathlib.Path()).get('x');"
    code += "print({'keyring', 'jwt', 'oauthlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"source": "planted"}, "source"),
        ({"key": "planted"}, "key"),
        ({"command": "echo planted"}, "command"),
        ({"source": "github-app", "app_id": 1, "private_key": "planted"}, "private_key: settings hold no secret"),
        ({"source": "github-app", "app_id": 1, "private_key": {"file": "planted"}}, "private_key.file"),
        ({"source": "refresh-token", "token_url": "http://example.com/planted"}, "token_url"),
        ({"source": "refresh-token"}, "token_url"),
    ],
)
def test_a_bad_key_is_named_and_its_value_is_not(source, table, named):
    with pytest.raises(ValueError, match=named) as caught:
        source(**table)
    assert "planted" not in str(caught.value)


def test_commands_run_outside_the_project_and_never_wait(source):
    assert source(command=["pwd"]).fetch().secret == "/"
    assert "no answer" in failure(source(command=["sleep", "600"], timeout=0.1))[0]
    assert "printed nothing" in failure(source(command=["cat"]))[0]
    assert failure(source(command=["no-such-program"]))[1]
    for script in ("echo planted; echo planted >&2; exit 3", "echo planted; echo planted"):
        assert "planted" not in failure(source(command=["sh", "-c", script]))[0]


def test_git_credential_gives_its_password_and_expiry(source, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    helper = "credential.helper=!f() { echo username=me; echo password=a=b; }; f"
    assert source(command=["git", "-c", helper, "credential", "fill"]).fetch().secret == "a=b"
    assert "exit code 128" in failure(source(command=["git", "credential", "fill"]))[0]
    script = "grep -q host=127.0.0.1 && echo password=x && echo password_expiry_utc=1900000000"
    assert source(command=["sh", "-c", script], format="git-credential").fetch().expires_at == 1900000000


@pytest.mark.parametrize("client_auth", ["basic", "post"])
def test_client_credentials(source, auth, vault, client_auth):
    table = {"token_url": auth.token_url, "revocation_url": f"{auth.url}/revoke", "client_id": auth.CLIENT_ID}
    client = source(source="client-credentials", scope=["a", "b"], client_auth=client_auth, **table)
    vault.set("work", "planted")
    message, final = failure(client)
    assert final and "invalid_client" in message and "planted" not in message
    vault.set("work", auth.CLIENT_SECRET)
    auth.failures += [503, 429]
    assert [failure(client)[1], failure(client)[1]] == [False, False]
    token = client.fetch()
    assert auth.accepts(token.secret) and time.time() < token.expires_at <= auth.issued[token.secret]
    assert auth.grants[0]["scope"] == "a b"
    client.revoke(token)
    assert not auth.accepts(token.secret)


@pytest.mark.parametrize("from_file", [False, True])
def test_a_rotated_refresh_token_outlives_its_source(source, auth, vault, saved, from_file):
    def log_in():
        first = auth.new_refresh_token()
        return {"refresh_token": saved(first)} if from_file else vault.set("work", first) and {}

    table = {"source": "refresh-token", "token_url": auth.token_url, **log_in()}
    assert all(auth.accepts(source(**table).fetch().secret) for _ in range(3))
    auth.refresh_tokens.clear()
    message, final = failure(source(**table))
    assert final and "invalid_grant" in message and "refresh-" not in message
    log_in()
    assert auth.accepts(source(**table).fetch().secret)


def test_a_rotated_token_that_could_not_be_stored_is_not_lost(source, auth, saved, tmp_path):
    keyring.set_keyring(backend := MemoryKeyring())
    client = source(source="refresh-token", token_url=auth.token_url, refresh_token=saved(auth.new_refresh_token()))
    backend.entries = None
    assert failure(client)[1] is False
    backend.entries = {}
    assert auth.accepts(client.fetch().secret)
    assert set(backend.entries.values()) == auth.refresh_tokens


@pytest.mark.parametrize(
    ("kind", "path", "key", "table"),
    [
        ("token-exchange", "/token", "subject_token", {"audience": "index"}),
        ("openai-identity", "/oauth/token", "identity_token", {"identity_provider_id": "i", "service_account_id": "s"}),
        (
            "anthropic-identity",
            "/v1/oauth/token",
            "identity_token",
            {"federation_rule_id": "f", "organization_id": "o"},
        ),
    ],
)
def test_an_identity_token_is_read_afresh_and_exchanged(source, auth, saved, kind, path, key, table):
    exchange = source(source=kind, token_url=auth.url + path, **{key: saved(identity_token(-5))}, **table)
    message, final = failure(exchange)
    assert final and "eyJ" not in message
    saved(identity_token())
    assert auth.accepts(exchange.fetch().secret)
    assert table.items() <= auth.grants[0].items()


def test_github_app_tokens_are_narrow_and_revoked(source, auth, saved):
    table = {"source": "github-app", "app_id": int(auth.APP_ID), "private_key": saved(private_pem())}
    reader, writer, other = source(**table), source(write=True, **table), source("acme/other", **table)
    assert len({reader.key, writer.key, other.key, source(**table).key}) == 3
    token, _ = reader.fetch(), writer.fetch()
    assert [grant["repositories"] for grant in auth.grants] == [["widgets"]] * 2
    assert [set(grant["permissions"].values()) for grant in auth.grants] == [{"read"}, {"read", "write"}]
    assert auth.accepts(token.secret)
    reader.revoke(token)
    assert not auth.accepts(token.secret)
    assert "installed on acme/other" in failure(other)[0]
    assert "needs a repository" in failure(source(None, **table))[0]
    saved("planted")
    assert "not an RSA key" in failure(reader)[0]
