"""A stand-in for GitHub's service on loopback, from which GitHub's real runner takes jobs.

    github = GitHubService(tmp_path / "github")  # or the fixture `github_service`
    github.git.push({"test.sh": "exit 0"})
    job = github.queue("{runs-on: [self-hosted, npu], steps: [{uses: actions/checkout@v4}, {run: sh test.sh}]}")
    ...  # register a runner at github.repository_url or github.organization_url, with TOKEN or app_credentials()
    assert job.wait().conclusion == "success", job.log

It is laid out as GitHub Enterprise Server is, with the REST API under /api/v3. It was written from GitHub's
documentation and the runner's source, and was never compared with GitHub itself.
"""

from mock_github import TOKEN, app_credentials

from github_service.records import REPOSITORY
from github_service.service import GitHubService

__all__ = ["REPOSITORY", "TOKEN", "GitHubService", "app_credentials"]
