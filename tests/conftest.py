import pytest

from sandbox import engine
from tests.support.images import base_image
from tests.support.model_server import ModelServer
from tests.support.project import Project, remove_environments


@pytest.fixture(scope="session")
def docker_api(tmp_path_factory):
    """The real engine. With none, the tests that need it fail."""
    api = engine.connect()
    base_image(api)
    yield api
    remove_environments(api, tmp_path_factory.getbasetemp().resolve())


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path, model, docker_api):
    return Project(tmp_path, model.url)
