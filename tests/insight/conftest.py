import pytest

from tests.insight.kit import Shelf


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    shelf = Shelf(tmp_path)
    monkeypatch.setenv("CODER_HOME", str(shelf.home))
    return shelf
