import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from repositories import commit, git, init, write

from bringup.errors import BringupError


@pytest.fixture
def llvm(hub):
    """main is 1, 2, 3 and a merge of `side`, which is 1 and two more; v1 and v3 are annotated."""
    folder = hub / "llvm/llvm"
    for number in "123":
        commit(folder, {"VERSION": number})
        git(folder, "tag", *([] if number == "2" else ["-a", "-m", "Release"]), f"v{number}")
    git(folder, "switch", "-c", "side", "v1")
    commit(folder, {"side": "1"})
    git(folder, "update-ref", "refs/pull/5/merge", commit(folder, {"side": "2"}))
    git(folder, "switch", "main")
    git(folder, "merge", "--no-edit", "side")
    return folder


def contents(folder):
    shallow = Path(folder, ".git/shallow")
    objects = git(folder, "cat-file", "--batch-all-objects", "--batch-check")
    return objects, sorted(shallow.read_text().split()) if shallow.exists() else None


def test_every_depth_in_any_order_has_just_what_a_clone_has(new_job, llvm, tmp_path):
    for depth in 2, 1, 4, 3, 0, 9:
        job = new_job()
        job.checkout(repository="llvm/llvm", fetch_depth=depth)
        wanted = [f"--depth={depth}", "main"] if depth else ["refs/*:refs/all/*"]
        git(init(tmp_path / f"clone{depth}"), "fetch", "--no-tags", f"file://{llvm}", *wanted)
        assert contents(job.workspace) == contents(tmp_path / f"clone{depth}")
        assert ("Fetching" in job.log) == (depth in (2, 4, 0))


@pytest.mark.parametrize(
    ("ref", "revision", "refs"),
    [
        ("", "main", ["refs/heads/main", "refs/remotes/origin/main"]),
        ("side", "side", ["refs/heads/side", "refs/remotes/origin/side"]),
        ("v1", "v1^{}", ["refs/tags/v1"]),
        ("refs/tags/v2", "v2", ["refs/tags/v2"]),
        ("refs/pull/5/merge", "side", ["refs/remotes/pull/5/merge"]),
        (None, "side~", []),
    ],
)
def test_refs_also_when_the_server_is_gone(new_job, llvm, ref, revision, refs):
    sha = git(llvm, "rev-parse", revision)
    for is_gone in False, True:
        job = new_job()
        step = job.checkout(repository="llvm/llvm", ref=sha if ref is None else ref, path=".")
        assert step.outputs == {"commit": sha, "ref": "refs/heads/main" if ref == "" else ref or ""}
        assert (job.git("log", "--format=%H"), job.refs) == (sha, refs)
        assert ("from an earlier run" in job.log) == (is_gone and ref is not None)
        shutil.rmtree(llvm, ignore_errors=True)


def test_one_commit_is_fetched_without_its_history(new_job, llvm, home):
    new_job().checkout(repository="llvm/llvm", ref=git(llvm, "rev-parse", "v2"))
    (index,) = Path(home.path).glob("sources/mirrors/*/objects/pack/*.idx")
    assert git(llvm, "verify-pack", "-v", index).count(" commit ") == 1


def test_a_moved_branch_is_seen_by_the_next_run_only(new_job, llvm):
    first, second = new_job(), new_job()
    first.checkout(repository="llvm/llvm", ref="main")
    commit(llvm, {"VERSION": "4"})
    first.checkout(repository="llvm/llvm")
    second.checkout(repository="llvm/llvm", ref="main")
    assert (first.read("VERSION"), second.read("VERSION")) == ("3", "4")


def test_a_shallow_fetch_takes_no_history_from_the_mirror(new_job, llvm):
    new_job().checkout(repository="llvm/llvm", ref="main", fetch_depth=3)
    commit(llvm, {"VERSION": "4"})
    new_job().checkout(repository="llvm/llvm", ref="main", fetch_depth=2)
    job = new_job(offline=True)
    job.checkout(repository="llvm/llvm", ref="main", fetch_depth=4)
    assert job.git("rev-list", "--count", "HEAD") == "6"
    with pytest.raises(BringupError, match="offline"):
        job.checkout(repository="llvm/llvm", ref="main", fetch_depth=5)


@pytest.mark.parametrize(("major", "tags"), [(4, ["v3"]), (6, ["v1", "v2", "v3"])])
def test_fetch_tags(new_job, llvm, major, tags):
    job = new_job()
    job.checkout(major, repository="llvm/llvm", fetch_depth=2, fetch_tags=True)
    assert job.git("tag").split() == tags
    assert job.git("describe").startswith("v3-")
    job.git("fsck")


def test_a_checkout_of_another_repository_replaces_all(new_job, llvm):
    job = new_job()
    job.checkout()
    job.checkout(repository="llvm/llvm", clean=False)
    assert job.files == ["VERSION", "side"]


def test_a_branch_may_take_the_place_of_a_folder_of_branches(new_job):
    job = new_job(github={"ref": "refs/heads/a/b", "head_ref": "a"})
    for ref in "a/b", "a", "a/b":
        job.checkout(ref=ref)
        assert job.refs == [f"refs/heads/{ref}", f"refs/remotes/origin/{ref}"]


def test_parallel_runs_fetch_once(new_job, llvm):
    jobs = [new_job() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job.checkout(repository="llvm/llvm"), jobs))
    assert [job.read("VERSION") for job in jobs] == ["3"] * 4
    assert sum("Fetching" in job.log for job in jobs) == 1


def test_a_replacement_stands_in_at_any_ref(new_job, tmp_path):
    sha = commit(tmp_path / "mine", {"VERSION": "mine"})
    write(tmp_path / "mine", {"patch": ""})
    job = new_job(replacements={"llvm/llvm": str(tmp_path / "mine")})
    for ref in "f" * 40, "release", "":
        assert job.checkout(repository="LLVM/llvm", ref=ref).outputs["commit"] == sha
        assert job.files == ["VERSION", "patch"]
    assert f"Using the checkout at {tmp_path / 'mine'} in place of LLVM/llvm" in job.log


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"repository": "llvm/none"}, "cannot find the repository https://github.com/llvm/none.*check its name"),
        ({"ref": "mian"}, "llvm/llvm has no branch or tag 'mian'; did you mean 'main'"),
        ({"ref": "--upload-pack=false"}, "has no branch or tag"),
        ({"ref": "f" * 40}, "llvm/llvm has no commit f{40}"),
    ],
)
def test_what_is_missing_is_named(new_job, llvm, inputs, message):
    with pytest.raises(BringupError, match=message):
        new_job().checkout(**{"repository": "llvm/llvm", **inputs})
