import shutil

import pytest
from repositories import commit, configure, fingerprint, git, write

from bringup.errors import BringupError


def link(folder, path, url, sha, name=None):
    """Commit a submodule without checking it out."""
    (folder / path).mkdir(parents=True)
    for key, value in ("path", path), ("url", url):
        git(folder, "config", "--file=.gitmodules", f"submodule.{name or path}.{key}", value)
    git(folder, "update-index", "--add", "--cacheinfo", f"160000,{sha},{path}")
    return commit(folder, {})


@pytest.fixture(autouse=True)
def libraries(hub, project):
    inner = commit(hub / "other/inner", {"inner.c": "inner"})
    commit(hub / "other/inner", {"inner.c": "too new"})
    commit(hub / "octo/lib", {"lib.c": "lib"})
    link(project, "third/lib", "../lib", link(hub / "octo/lib", "inner", "git@github.com:other/inner", inner))


@pytest.mark.parametrize(("submodules", "count"), [("false", 0), ("true", 1), ("Recursive", 2)])
def test_submodules_come_through_mirrors(new_job, hub, submodules, count):
    for _ in range(2):
        job = new_job()
        job.checkout(submodules=submodules)
        assert [name for name in job.files if name.startswith("third") and name.endswith(".c")] == [
            "third/lib/inner/inner.c",
            "third/lib/lib.c",
        ][2 - count :]
        shutil.rmtree(hub / "octo", ignore_errors=True)
    assert sum(line[0] != "-" for line in job.git("submodule", "status", "--recursive").split("\n")) == count
    assert job.git("status", "--short") == ""


def test_they_are_laid_out_as_git_does_and_reset_by_a_second_checkout(new_job):
    job = new_job()
    job.checkout(submodules="recursive")
    write(job.workspace, {"third/lib/inner/inner.c": "spoilt"})
    job.checkout(submodules="recursive")
    assert job.read("third/lib/inner/inner.c") == "inner"
    assert job.read("third/lib/inner/.git") == "gitdir: ../../../.git/modules/third/lib/modules/inner\n"
    urls = job.git("submodule", "foreach", "-q", "--recursive", "git config remote.origin.url")
    assert urls.split() == ["https://github.com/octo/lib", "git@github.com:other/inner"]
    job.git("submodule", "update", "--init", "--recursive", "--no-fetch")


@pytest.mark.parametrize("depth", [0, 1])
def test_the_job_can_move_one_to_its_newest_commit(new_job, hub, depth):
    commit(hub / "octo/lib", {"lib.c": "newer"})
    job = new_job()
    job.checkout(submodules=True, fetch_depth=depth)
    assert job.read("third/lib/lib.c") == "lib"
    job.git("submodule", "update", "--remote")
    assert job.read("third/lib/lib.c") == "newer"
    assert git(job.workspace / "third/lib", "rev-parse", "--abbrev-ref", "main@{upstream}") == "origin/main"


def test_the_users_own_come_with_their_work_and_no_network(new_job, project, hub):
    git(project, "config", "remote.origin.url", "https://github.com/octo/project")
    configure(f"url.file://{hub}/other.insteadOf", "git@github.com:other")
    git(project, "submodule", "update", "--init", "--recursive")
    shutil.rmtree(hub)
    moved = commit(project / "third/lib", {"lib.c": "not pushed"})
    write(project, {"third/lib/inner/inner.c": "not committed"})
    before = fingerprint(project)
    job = new_job(offline=True)
    job.checkout(submodules="recursive")
    assert (job.read("third/lib/lib.c"), job.read("third/lib/inner/inner.c")) == ("not pushed", "not committed")
    assert job.git("rev-parse", ":third/lib") == moved
    assert fingerprint(project) == before


def test_a_staged_move_of_one_that_is_not_checked_out(new_job, project, hub):
    newer = commit(hub / "octo/lib", {"lib.c": "newer"})
    git(project, "update-index", "--cacheinfo", f"160000,{newer},third/lib")
    job = new_job()
    job.checkout(submodules=True, sparse_checkout="/third/", sparse_checkout_cone_mode=False)
    assert job.read("third/lib/lib.c") == "newer"


def test_a_replacement_stands_in_for_a_submodule(new_job, tmp_path):
    commit(tmp_path / "mine", {"lib.c": "mine"})
    job = new_job(replacements={"octo/lib": str(tmp_path / "mine")})
    job.checkout(submodules=True)
    assert job.read("third/lib/lib.c") == "mine"


def test_update_none_is_left_alone(new_job, project):
    git(project, "config", "--file=.gitmodules", "submodule.third/lib.update", "none")
    job = new_job()
    job.checkout(submodules=True)
    assert "third/lib/lib.c" not in job.files


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [("../../out", "../lib", "No url found"), ("third/lib/hooks", "../lib", "outside"), ("x", None, "not allowed")],
)
def test_what_git_refuses_is_refused(new_job, project, hub, name, url, message):
    link(project, "x", url or str(hub / "octo/lib"), git(hub / "octo/lib", "rev-parse", "HEAD"), name)
    with pytest.raises(BringupError, match=message):
        new_job().checkout(submodules=True)
