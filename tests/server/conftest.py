import pytest
from labs import Lab


@pytest.fixture
def lab(project, monkeypatch):
    """It is not started yet, so that a test can configure it first."""
    lab = Lab(project, monkeypatch)
    yield lab
    lab.close()
