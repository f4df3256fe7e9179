from collections.abc import Callable, Mapping
from pathlib import Path

import pytest

from policies.load import LoadedPolicy, load_policy


@pytest.fixture
def load(tmp_path: Path) -> Callable[..., LoadedPolicy]:
    """Loads a policy from its text."""

    def load_text(text: str = "", ceiling: Mapping[str, object] | None = None) -> LoadedPolicy:
        file = tmp_path / "policy.toml"
        file.write_bytes(text.encode())
        return load_policy(file, ceiling)

    return load_text
