import os
import shutil
import subprocess

import pytest
from repositories import commit, fingerprint, git, init, write

from bringup.errors import BringupError


def test_it_is_a_shallow_clone_that_needs_nothing_else(new_job, project, home):
    job, sha = new_job(), git(project, "rev-parse", "HEAD")
    assert job.checkout().outputs == {"ref": "refs/heads/main", "commit": sha}
    assert not any(home.path.encode() in data for _, data in fingerprint(job.workspace).values())
    shutil.rmtree(project)
    shutil.rmtree(home.path)
    assert job.files == [".gitignore", "VERSION", "src/main.c"]
    assert job.git("status", "--short", "--branch") == "## main...origin/main"
    assert job.git("config", "remote.origin.url") == "https://github.com/octo/project"
    assert job.git("log", "--format=%H") == sha
    assert job.git("rev-parse", "--is-shallow-repository") == "true"
    assert job.git("fsck", "--strict", "--unreachable") == ""


def test_uncommitted_work_is_staged_and_the_checkout_is_untouched(new_job, project):
    commit(project, {"gone": "", "was-file": "", "was-folder/a": "", "run.sh": "", "unstaged": "same"})
    git(project, "rm", "-q", "gone", "was-file", "was-folder/a")
    git(project, "rm", "-q", "--cached", "unstaged")
    odd = os.fsdecode(b"odd \xff\n*")
    write(project, {"VERSION": "8", odd: "", "was-file/b": "", "was-folder": "", "junk.o": "", "forced.o": ""})
    git(project, "add", "-f", "forced.o")
    (project / "run.sh").chmod(0o755)
    (project / "link").symlink_to("VERSION")
    commit(project / "another-repository", {"a": ""})
    before = fingerprint(project)

    job = new_job()
    job.checkout()
    assert fingerprint(project) == before
    kept = [".gitignore", "VERSION", "forced.o", "link", odd, "run.sh", "src/main.c", "unstaged"]
    assert job.files == job.git("ls-files", "-z").split("\0")[:-1] == [*kept, "was-file/b", "was-folder"]
    assert job.read("link") == "8"
    assert os.access(job.workspace / "run.sh", os.X_OK)
    assert job.git("rev-parse", "HEAD") == job.github["sha"]
    assert job.git("diff", "--exit-code") == ""
    assert "Including 10 uncommitted changes" in job.log
    job.git("commit", "-m", "All objects are there")
    job.git("fsck")


def test_later_edits_stay_out_and_so_can_all(new_job, project):
    write(project, {"VERSION": "8"})
    job, committed = new_job(), new_job(uncommitted=False)
    job.checkout(path="first")
    write(project, {"VERSION": "9"})
    job.checkout(path="second")
    committed.checkout()
    assert (job.read("second/VERSION"), committed.read("VERSION")) == ("8", "7")


def test_a_conflict_comes_as_it_stands(new_job, project):
    git(project, "switch", "-c", "other", "HEAD~")
    commit(project, {"VERSION": "other"})
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@b", "merge", "main"], cwd=project)
    job = new_job()
    job.checkout()
    assert job.read("VERSION").startswith("<<<<<<<")


@pytest.mark.parametrize("files", [{}, {"new": "text"}])
@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_before_and_after_the_first_commit(new_job, tmp_path, files, object_format):
    folder = init(tmp_path / "new project", f"--object-format={object_format}")
    write(folder, files)
    for _ in range(2):
        job = new_job(folder)
        job.checkout(fetch_depth=0, submodules=True)
        job.checkout()
        assert job.files == job.git("ls-files").split() == list(files)
        assert job.git("branch", "--show-current") == "main"
        commit(folder, {})


@pytest.mark.parametrize(
    ("github", "ref", "status", "refs"),
    [
        ({"ref": "refs/heads/a/b"}, "", "On branch a/b", ["refs/heads/a/b", "refs/remotes/origin/a/b"]),
        ({"ref": "refs/tags/v9"}, "v9", "HEAD detached at v9", ["refs/tags/v9"]),
        ({"ref": "refs/pull/3/merge"}, "", "HEAD detached at pull/3/merge", ["refs/remotes/pull/3/merge"]),
        ({"ref": "refs/pull/3/merge", "head_ref": "x"}, "x", "On branch x", ["refs/heads/x", "refs/remotes/origin/x"]),
        ({}, "the commit", "HEAD detached at", []),
    ],
)
def test_the_refs_of_the_event_only_name_what_runs(new_job, project, github, ref, status, refs):
    write(project, {"VERSION": "8"})
    job = new_job(github=github)
    job.checkout(ref=job.github["sha"] if ref == "the commit" else ref)
    assert job.git("status").startswith(status)
    assert (job.refs, job.read("VERSION")) == (refs, "8")


@pytest.mark.parametrize(("major", "kind"), [(4, "commit"), (6, "tag"), (None, "tag")])
def test_the_annotation_of_the_events_tag_survives_from_v6(new_job, project, major, kind):
    git(project, "tag", "-a", "-m", "Release", "v7")
    job = new_job(github={"ref": "refs/tags/v7"})
    job.checkout(major)
    assert job.git("cat-file", "-t", "v7") == kind


def test_another_ref_comes_from_the_clone_or_else_the_remote(new_job, project, hub):
    git(project, "branch", "old", "HEAD~")
    write(project, {"VERSION": "8"})
    commit(hub / "octo/project", {"VERSION": "remote"})
    git(hub / "octo/project", "branch", "elsewhere")
    job = new_job()
    for ref, version in ("old", "6"), (git(project, "rev-parse", "old"), "6"), ("elsewhere", "remote"):
        job.checkout(ref=ref)
        assert job.read("VERSION") == version
    git(project, "remote", "remove", "origin")
    with pytest.raises(BringupError, match="has no 'elsewhere', and no remote"):
        new_job().checkout(ref="elsewhere")


def test_all_history_has_the_newest_of_each_branch_and_the_tags(new_job, project):
    old, new = git(project, "rev-parse", "HEAD~", "HEAD").split()
    for ref, sha in {"heads/ahead": new, "heads/behind": old, "heads/a": old, "tags/v6": old}.items():
        git(project, "update-ref", f"refs/{ref}", sha)
    for name, sha in {"ahead": old, "behind": new, "theirs": old, "a/b": old}.items():
        git(project, "update-ref", f"refs/remotes/origin/{name}", sha)
    job = new_job()
    job.checkout()
    job.checkout(fetch_depth=0)
    assert job.git("rev-parse", "--is-shallow-repository") == "false"
    assert job.git("rev-parse", "origin/ahead", "origin/behind", "origin/theirs", "v6").split() == [new, new, old, old]
    job.checkout()
    assert job.git("rev-list", "--count", "HEAD") == "1"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_from_an_incomplete_clone(new_job, project, hub, tmp_path, option):
    git(hub, "clone", "--bare", "-c", "uploadpack.allowFilter=true", project, "octo/project")
    git(tmp_path, "clone", option, "https://github.com/octo/project", "part")
    before = fingerprint(tmp_path / "part")
    job = new_job(tmp_path / "part")
    job.checkout(fetch_depth=0)
    assert fingerprint(tmp_path / "part") == before
    assert job.read("VERSION") == "7"
    job.git("fsck")
    if option == "--depth=1":
        assert "git fetch --unshallow" in job.log
    else:
        assert job.git("show", "HEAD~:VERSION") == "6"


def test_from_a_worktree(new_job, project, tmp_path):
    git(project, "worktree", "add", "-b", "old", tmp_path / "tree", "HEAD~")
    write(tmp_path / "tree", {"new": ""})
    job = new_job(tmp_path / "tree")
    job.checkout()
    assert job.files == [".gitignore", "VERSION", "new"]


@pytest.mark.parametrize(("clean", "left"), [(True, []), (False, ["stale.o"])])
def test_a_second_checkout_resets_and_cleans(new_job, project, clean, left):
    write(project, {"new": ""})
    job = new_job()
    job.checkout()
    written = (job.workspace / "src/main.c").stat().st_ino, (job.workspace / "src/main.c").stat().st_mtime_ns
    job.git("switch", "-c", "work")
    job.git("config", "user.name", "Kept")
    write(job.workspace, {"VERSION": "8", "stale.o": "", ".git/index.lock": ""})
    job.checkout(clean=clean)
    assert job.files == [".gitignore", "VERSION", "new", "src/main.c", *left]
    assert (job.read("VERSION"), job.git("config", "--local", "user.name")) == ("7", "Kept")
    assert job.refs == ["refs/heads/main", "refs/remotes/origin/main"]
    assert job.git("config", "--get-all", "branch.main.merge") == "refs/heads/main"
    assert written == ((job.workspace / "src/main.c").stat().st_ino, (job.workspace / "src/main.c").stat().st_mtime_ns)


@pytest.mark.parametrize("damage", [".git/HEAD", ".git/index", ".git/config"])
def test_a_broken_checkout_is_made_anew(new_job, damage):
    job = new_job()
    job.checkout()
    write(job.workspace, {damage: "nonsense", "stale": ""})
    job.checkout()
    assert (job.git("status", "--short"), job.read("VERSION")) == ("", "7")


def test_a_job_cannot_damage_the_next_and_a_short_pack_is_rebuilt(new_job, home, tmp_path):
    for spoilt in tmp_path / "job0/work/.git/objects", tmp_path / "home":
        new_job().checkout()
        for pack in spoilt.rglob("*.pack"):
            pack.chmod(0o644)
            pack.write_bytes(b"x" * pack.stat().st_size if "job0" in pack.parts else b"")
        job = new_job()
        job.checkout()
        job.git("fsck")


def test_sparse_checkout_in_both_modes_and_back(new_job, project):
    write(project, {"docs/a.md": "", "docs/b.txt": ""})
    job = new_job()
    job.checkout(sparse_checkout="docs")
    assert job.files == [".gitignore", "VERSION", "docs/a.md", "docs/b.txt"]
    job.checkout(sparse_checkout="*.md\n/src/", sparse_checkout_cone_mode=False)
    assert job.files == ["docs/a.md", "src/main.c"]
    job.checkout()
    assert len(job.files) == 5


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"path": "../outside"}, "is not under"),
        ({"repository": "octo/../cat"}, "owner/repository"),
        ({"repository": "octo/.."}, "owner/repository"),
        ({"ref": "a b\ndelete HEAD"}, "not a valid ref"),
        ({"github_server_url": "--help"}, "not a web address"),
    ],
)
def test_bad_inputs(new_job, inputs, message):
    with pytest.raises(BringupError, match=message):
        new_job().checkout(**inputs)


def test_a_forks_code_is_refused_where_there_are_secrets(new_job):
    head = {"sha": "a" * 40, "repo": {"id": 2, "full_name": "fork/project"}}
    event = {"repository": {"id": 1}, "pull_request": {"head": head}}
    job = new_job(github={"event_name": "pull_request_target", "event": event})
    job.checkout()
    for inputs in {"ref": "A" * 40}, {"ref": "refs/pull/1/head"}, {"repository": "Fork/project"}:
        with pytest.raises(BringupError, match="allow-unsafe-pr-checkout"):
            job.checkout(**inputs)
    with pytest.raises(BringupError, match="cannot find the repository"):
        job.checkout(repository="fork/project", allow_unsafe_pr_checkout=True)
