import pytest
from hosted_runner import HostedRunner


@pytest.fixture
def runner(project, github_service, runner_prefix):
    runner = HostedRunner(project, github_service, runner_prefix)
    yield runner
    runner.close()
