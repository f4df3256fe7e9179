import pytest

from policies.load import Origin, tighten
from policies.resolved import PolicyError

BOTH = '[setup]\nservices = ["Index"]\n[network]\nservices = ["index", "docs", "docs"]'


def test_each_grant_needs_consent(load):
    loaded = load(BOTH)
    assert (loaded.policy.setup.services, loaded.policy.network.services) == (("index",), ("index", "docs"))
    granted = [line.partition(" (")[0] for line in loaded.widenings]
    assert granted == ["setup.services: index", "network.services: index", "network.services: docs"]


def test_the_ceiling_binds_them(load):
    loaded = load(BOTH, {"network": {"services": ["docs"]}})
    assert (loaded.policy.setup.services, loaded.policy.network.services) == ((), ("docs",))
    assert Origin("setup.services", "not index", "ceiling") in loaded.origins


def test_a_resume_can_only_lose_them(load):
    policy = tighten(load(BOTH).policy, load('[network]\nservices = ["docs", "new"]').policy)
    assert (policy.setup.services, policy.network.services) == ((), ("docs",))


@pytest.mark.parametrize("entry", ['"https://example.com"', '"a b"', '""', '{ command = ["x"] }'])
def test_a_policy_gives_a_name_and_nothing_else(load, entry):
    with pytest.raises(PolicyError, match="services"):
        load(f"[network]\nservices = [{entry}]")
