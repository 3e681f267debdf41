import shutil

import pytest
from repositories import commit, fingerprint, git, write

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
WEIGHTS = {".gitattributes": "*.bin filter=lfs -text", "model.bin": "weights"}


@pytest.fixture(autouse=True)
def lfs(hub):
    git(hub, "lfs", "install", "--skip-repo")


def test_the_users_objects_and_edits_need_no_network(new_job, project):
    commit(project, {**WEIGHTS, "edited.bin": "old"})
    write(project, {"edited.bin": "new"})
    before = fingerprint(project)
    job = new_job(offline=True)
    job.checkout(lfs=True, path="with")
    job.checkout(path="without")
    assert (job.read("with/model.bin"), job.read("with/edited.bin")) == ("weights", "new")
    assert job.read("without/model.bin").startswith("version https://git-lfs")
    assert git(job.workspace / "with", "diff") == ""
    assert fingerprint(project) == before


def test_a_remotes_objects_are_downloaded_once(new_job, hub):
    sha = commit(hub / "octo/models", WEIGHTS)
    for _ in range(2):
        job = new_job()
        job.checkout(repository="octo/models", ref=sha, lfs=True)
        assert job.read("model.bin") == "weights"
        shutil.rmtree(hub / "octo", ignore_errors=True)
