"""What is refused before any cluster is asked."""

import pytest

REGISTRY = '[kubernetes]\nregistry = "127.0.0.1:9/coder"\n'


@pytest.mark.parametrize(
    ("settings", "policy", "told"),
    [
        ("[kubernetes]", "", "kubernetes.registry"),
        ('[kubernetes]\nregistry = "team/coder"', "", "must be a host and a repository"),
        (f"{REGISTRY}namespaces = 'a'", "", "kubernetes.namespaces"),
        (REGISTRY, "[sandbox]\npids = 64", "pids = 64"),
        (REGISTRY, "[services.db]\ncommand = ['sleep', '9']\nport = 5432", "[services]"),
        (REGISTRY, "", "KUBECONFIG"),
    ],
)
def test_the_cause_is_named(project, tmp_path, settings, policy, told):
    project.settings(settings)
    (named := tmp_path / "policy.toml").write_text(policy)
    env = {"CODER_ENGINE": "kubernetes", "KUBECONFIG": str(tmp_path / "absent")}

    done = project.coder("run", "--policy", str(named), "--", "true", expect=125, **env)

    assert told in " ".join(done.stderr.split())
