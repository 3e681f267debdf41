"""GitHub's real runner, and the fixtures `runner_prefix` and `github_service`, which conftest.py gives to all tests."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

_PROGRAMS = Path(__file__).parents[2] / ".programs/runner"
_IN_PREFIX = "lib/actions-runner"
# A test's job is over before .NET's optimizing compiler, spinning threads and background collector pay off.
QUICK_START = {
    "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit": "0",
    "DOTNET_gcConcurrent": "0",
    "DOTNET_EnableDiagnostics": "0",
    "DOTNET_TieredPGO": "0",
    "DOTNET_TC_CallCounting": "0",
    "DOTNET_EnableWriteXorExecute": "0",
}


def find_runner_prefix():
    """Return the conda environment that has `actions-runner`, or None."""
    prefix = Path(os.environ.get("RUNNER_PREFIX") or _PROGRAMS)
    return prefix if (prefix / _IN_PREFIX / "bin/Runner.Listener").exists() else None


@pytest.fixture(scope="session")
def runner_prefix():
    return find_runner_prefix() or pytest.skip("needs GitHub's runner: run .ci/programs, or set RUNNER_PREFIX")


@pytest.fixture
def github_service(tmp_path):
    from github_service import GitHubService

    service = GitHubService(tmp_path / "github")
    yield service
    service.close()


def copy_runner(prefix, folder):
    """Copy the runner, which writes beside its programs, and return the copy's root."""
    root = Path(folder, _IN_PREFIX)
    shutil.copytree(prefix / _IN_PREFIX / "bin", root / "bin", copy_function=_link_or_copy)
    # Its libraries look for the environment's own two folders up.
    for library in (prefix / "lib").glob("*.so*"):
        (root.parent / library.name).symlink_to(library)
    (root / "externals/node20/bin").mkdir(parents=True)
    (root / "externals/node20/bin/node").symlink_to(prefix / "bin/node")
    return root


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def start_bare_runner(service, root, name, labels=("self-hosted",), env=QUICK_START):
    """Register a just-in-time runner, and start its listener with no isolation."""
    from github_service import REPOSITORY, TOKEN

    response = httpx.post(
        f"{service.url}/api/v3/repos/{REPOSITORY}/actions/runners/generate-jitconfig",
        json={"name": name, "runner_group_id": 1, "labels": list(labels)},
        headers={"Authorization": f"Bearer {TOKEN}"},
        trust_env=False,
        verify=False,  # loading certificates is slow, and this is plain HTTP
    )
    command = [root / "bin/Runner.Listener", "run", "--jitconfig", response.json()["encoded_jit_config"]]
    env = {"PATH": os.environ["PATH"], "HOME": str(root), **env}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=env, text=True, **pipes)
