import signal
import subprocess

import pytest
from project import BRINGUP, eventually

from bringup.config.home import Home
from bringup.git.watcher import CheckoutWatcher


def test_a_save_cancels_the_run_under_way_and_starts_another(project):
    project.steps("""
        - uses: actions/checkout@v4
        - run: |
            echo > "$SCRATCH/$(cat README)"
            if grep -q hello README; then sleep 100; fi
        - if: cancelled()
          run: echo > $SCRATCH/cleaning; until test -e $SCRATCH/saved; do sleep 0.02; done
    """)
    output = project.root / "output.txt"  # in the checkout, where it must not count as a save
    with output.open("w") as file:
        command = [*BRINGUP, "run", "--watch", "--isolation", "none"]
        watching = subprocess.Popen(command, cwd=project.root, env=project.env, stdout=file, stderr=file)
    project.started.append(watching)
    project.await_file("hello")
    project.write({"README": "first edit\n"})
    project.await_file("cleaning")
    project.write({"README": "edited\n"})
    (project.scratch / "saved").touch()
    eventually(lambda: "Waiting for a change" in output.read_text())
    project.workflow("on: push\njobs: {a: {step: []}}\n")
    eventually(lambda: output.read_text().count("Waiting for a change") == 2)
    watching.send_signal(signal.SIGTERM)
    assert watching.wait(60) == 130
    assert [run["result"] for run in project.bringup("runs", "--json").json] == ["success", "cancelled"]
    assert (project.scratch / "edited").exists()
    assert output.read_text().count("README changed.") == 1
    for text in "main.yml changed.", "main.yml:2":
        assert text in output.read_text()


@pytest.fixture
def watcher(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", project.env["GIT_CONFIG_GLOBAL"])
    project.commit({"lib.c": ""}, project.folder / "lib")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.folder / "lib"), "lib")
    project.commit({".gitignore": "build/\n"})
    return CheckoutWatcher(str(project.root), Home(str(project.root / "state")), uncommitted=True)


def test_each_save_of_a_file_that_a_run_would_have_counts(project, watcher):
    for text in "one", "three":
        project.write({"README": text, "lib/lib.c": text, "new folder/größe.c": text})
        assert watcher.poll() == ["README", "lib/lib.c", "new folder/größe.c"]
    project.git("checkout", "README")
    assert watcher.poll() == ["README"]
    (project.root / "README").unlink()
    assert watcher.poll() == ["README"]
    project.git("commit", "--allow-empty", "-m", "Change")
    assert watcher.poll() == ["HEAD"]
    project.git("checkout", "-b", "same-commit")
    assert watcher.poll() == ["HEAD"]


def test_a_named_file_outside_the_checkout_counts(project):
    workflow = project.scratch / "ci.yml"
    workflow.write_text("on: push")
    watcher = CheckoutWatcher(str(project.root), Home(str(project.home)), uncommitted=True, other_files=[str(workflow)])
    workflow.write_text("on: [push]")
    assert watcher.poll() == [str(workflow)]


def test_a_run_lacks_the_swap_files_of_editors_unless_they_are_tracked(project):
    project.commit({".tracked.swp": "old"})
    project.write({".tracked.swp": "new", "README~": "", ".README.swp": ""})
    (project.root / ".#README").symlink_to("user@host.1234")
    project.steps("- uses: actions/checkout@v4\n- run: say $(ls -A | grep README) $(cat .tracked.swp)")
    assert project.run().said == ["README README~ new"]


def test_build_output_and_the_files_of_editors_and_of_bringup_do_not_count(project, watcher):
    project.write({"build/a.o": "", ".README.swp": "", "README~": "", "state/bringup.db": ""})
    assert watcher.poll() == []


def test_a_pipe_is_refused_since_it_can_be_read_only_once(project):
    refused = project.steps("- run: 'true'").run("--watch", "--secret-file", "/dev/stdin")
    assert (refused.code, "cannot read /dev/stdin again" in refused.text) == (2, True)
