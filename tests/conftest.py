import pytest
from hypothesis import settings
from project import Project

from bringup.store.database import Database
from bringup.store.home import Home

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path):
    return Home(str(tmp_path / "home"))


@pytest.fixture
def database(home):
    database = Database(home)
    yield database
    database.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


def pytest_addoption(parser):
    parser.addoption("--stress", action="store_true", help="run the tests of kills and cut links at their full size")


@pytest.fixture
def stress(request):
    return request.config.getoption("--stress")
