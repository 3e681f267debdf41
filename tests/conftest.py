import pytest
from hypothesis import settings
from images import added_image, nobodys, on_image, open_folder, root_tar  # noqa: F401
from project import Project
from real_runner import github_service, runner_prefix  # noqa: F401
from skip_summary import skip_summary

from bringup.config.home import Home
from bringup.store.database import Database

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


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    """Say what was skipped after all other summaries, just above pytest's closing line."""
    result = yield
    if skipped := terminalreporter.stats.get("skipped"):
        reasons = [report.longrepr[2].removeprefix("Skipped: ") for report in skipped]
        for line in skip_summary(reasons):
            terminalreporter.write_line(line, yellow=True)
    return result


@pytest.fixture
def stress(request):
    return request.config.getoption("--stress")
