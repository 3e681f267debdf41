"""Snapshots of set-up steps, through the real command line."""

import os
import py_compile
import resource
import shutil
import signal
import sys
import zipfile

import pytest
from images import run_steps, write_apt_repository
from project import eventually
from sandboxes import needs_sandbox

from bringup.config.home import Home
from bringup.isolation.sandbox.inside.snapshots import copies
from bringup.isolation.sandbox.inside.snapshots.inputs import InputRecorder, find_difference
from bringup.warm.snapshots.store import list_snapshots

pytestmark = needs_sandbox
WARM = "--isolation", "sandbox", "--warm"
NAMED = '[warm]\nsnapshot_steps = ["Set up"]\n'
MANY_FILES = "seq 400 | xargs touch"  # so that the snapshot becomes a layer


def set_up(project, script, then="true", before="true"):
    project.configure(NAMED)
    return project.steps(f"""
        - uses: actions/checkout@v4
        - run: {before!r}
        - {{name: Set up, id: up, run: {script!r}}}
        - run: {then!r}
        """)


def reuse(outcome):
    """For each step that qualifies: "reused", or why it was not."""
    steps = [step for job in outcome.json["jobs"] for step in job["steps"]]
    marks = ["reused" if step["reused"] else step["why_not_reused"] for step in steps]
    return list(filter(None, marks))


def warm(project, *arguments, **env):
    outcome = project.run(*WARM, *arguments, **env)
    assert outcome.code == 0, outcome
    return reuse(outcome)


def snapshots(project):
    return list_snapshots(Home(str(project.home)))


@pytest.mark.parametrize("more", ["true", MANY_FILES])
def test_a_reused_step_leaves_what_it_did(project, more):
    project.write({"gone": "", "edited": "old\n", "tree/a": "a", "swapped/old": "", "private/x": ""}, project.scratch)
    project.commit({"gone": "", "edited": "old\n", "tree/a": "a", "swapped/old": "", "private/x": ""})
    project.commit({
        "change.sh": f"""
            for folder in $SCRATCH $PWD; do
              cd $folder
              rm gone; echo new >> edited; mv tree moved; chmod 700 private
              mkdir next; touch next/new; rm -r swapped; mv next swapped
              mkdir -p made/deep; echo x > made/tool; chmod 2751 made/tool; ln made/tool made/same; ln -s tool made/link
              mkfifo made/pipe; (cd made/deep; {more})
            done
            rm $SCRATCH/earlier; echo later > /dev/shm/later
            echo answer=42 >> $GITHUB_OUTPUT; echo COLOUR=red >> $GITHUB_ENV; echo $PWD/made >> $GITHUB_PATH
            """,
        "show.sh": """
            for folder in $SCRATCH $PWD; do
              cd $folder
              say $(find . -name .git -prune -o -type f -printf '%p %m %n %s\\n' -o -printf '%p %y %m %l\\n' | sort)
            done
            say $COLOUR $(command -v tool) $(cat edited /dev/shm/earlier /dev/shm/later $SCRATCH/kept)
            """,
    })  # fmt: skip
    before = "touch $SCRATCH/earlier; echo earlier | tee /dev/shm/earlier $SCRATCH/kept"
    set_up(project, "bash -e change.sh", "bash show.sh; say ${{ steps.up.outputs.answer }}", before)
    first, second = project.run(*WARM), project.run(*WARM)
    assert (reuse(first), reuse(second)) == (["it has no snapshot yet"], ["reused"]), second
    assert second.said == first.said
    assert second.said[2:] == ["red /__w/compiler/compiler/made/tool old new earlier later earlier", "42"]
    assert (project.scratch / "edited").read_text() == "old\n"


def test_a_large_folder_goes_from_job_to_job_unless_one_changes_it(project):
    then = "say $(ls venv | wc -l) $(cat venv/1) $(stat -c %z venv/2.py); mkdir venv/__pycache__; sh edit.sh"
    set_up(project, f"mkdir venv; cd venv; {MANY_FILES}; mv 2 2.py; echo original > 1", then)
    said = []
    for edit in "", "echo modified > venv/1", "":
        project.write({"edit.sh": edit})
        said += project.run(*WARM).said
    assert [line.split()[:2] for line in said] == [["400", "original"]] * 3
    assert said[0] == said[1] != said[2]


def test_restored_downloads_are_no_inputs(project):
    artifact = "$JULIA_DEPOT_PATH/artifacts/" + "a" * 40
    project.env["JULIA_DEPOT_PATH"] = str(project.scratch / "depot")
    set_up(project, f"cat README; mkdir -p {artifact}; touch {artifact}/lib", f"test -e {artifact}/lib")
    warm(project)
    project.write({"README": "edited"})
    assert [warm(project), warm(project)] == [["README has changed"], ["reused"]]


def test_signals_work_in_a_watched_step_and_fail_no_call(project):
    project.commit({
        "signals.sh": """
            for i in $(seq 100); do
              /bin/true &
              for j in 1 2 3 4 5 6 7 8; do test -f README || say interrupted; done
            done
            sleep 600 & kill -STOP $!
            until grep -q '^State:.[tT]' /proc/$!/status; do :; done
            kill -TERM $!; kill -CONT $!; wait $!; say $?; wait
            """
    })  # fmt: skip
    outcome = set_up(project, "sh signals.sh").run(*WARM)
    assert (outcome.said, len(snapshots(project))) == (["143"], 1), outcome


def test_a_watched_step_sees_all_its_cores_however_many_calls_it_makes(project):
    project.commit({
        "cores.py": """
            import os, subprocess, threading

            def status():
                return [line for line in open("/proc/self/status") if line.startswith("Cpus_allowed")]

            def in_a_thread():
                seen = []
                thread = threading.Thread(target=lambda: seen.append(os.sched_getaffinity(0)))
                thread.start()
                thread.join()
                return seen

            for ask in lambda: os.sched_getaffinity(0), lambda: subprocess.check_output("nproc"), status, in_a_thread:
                for _ in range(100):
                    os.stat("cores.py")
                print(ask())
            """
    })  # fmt: skip
    set_up(project, f"{sys.executable} cores.py > cores", 'say "$(cksum < cores)"')
    cold, watched = project.run("--isolation", "sandbox", "--cold"), project.run(*WARM)
    assert (watched.code, watched.said, len(snapshots(project))) == (0, cold.said, 1), watched


def test_large_files_are_copied_whole_with_their_links_or_not_at_all(tmp_path):
    files, target = tmp_path / "files", tmp_path / "target"
    source = files / target.relative_to("/")
    source.mkdir(parents=True)
    contents = {f"{number}.so": os.urandom(2**18) for number in range(9)}
    for name, content in contents.items():
        (source / name).write_bytes(content)
    os.link(source / "0.so", source / "link")
    os.utime(source, (1, 1))
    changes = [("write", str(target))]

    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    (source / "8.so").write_bytes(b"\0" * 2**26)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**25, hard))
    try:
        with pytest.raises(OSError, match="too large"):
            copies.stage_changes(changes, str(files))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert os.listdir(tmp_path) == ["files"]

    (source / "8.so").write_bytes(contents["8.so"])
    copies.restore_changes(changes, str(files))
    assert {path.name: path.read_bytes() for path in target.glob("*.so")} == contents
    assert ((target / "link").samefile(target / "0.so"), target.stat().st_mtime) == (True, 1)


def test_a_link_is_followed_though_another_thread_looked_for_it_while_it_was_made(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    target.touch()
    recorder = InputRecorder(str(tmp_path), 0, [], [], [], [])
    recorder.make_link(str(link))
    recorder.look(str(link))
    link.symlink_to(target)
    recorder.read(str(link))
    assert str(target) in [path for path, _, content in recorder.inputs(exact_sizes=True) if content]


def test_bytecode_counts_by_its_code_and_by_whether_python_would_take_it(tmp_path):
    source = tmp_path / "module.py"

    def save(text, time):
        source.write_text(text)
        os.utime(source, (time, time))

    def compile_source():
        return py_compile.compile(str(source), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)

    save("a = 1", 1000)
    recorder = InputRecorder(str(tmp_path), 0, [], [], [], [])
    recorder.read(bytecode := compile_source())
    inputs = list(recorder.inputs(exact_sizes=True))
    save("a = 2", 2000)
    assert find_difference(inputs) == (bytecode, "changed")
    compile_source()
    assert find_difference(inputs) == (bytecode, "changed")
    save("a = 1", 3000)
    compile_source()
    assert find_difference(inputs) is None


def test_only_the_files_that_a_step_used_count(project):
    project.commit({"list.txt": "inner.txt", "inner.txt": "one", "main.c": "", "patches/a": ""})
    (project.root / "link").symlink_to("inner.txt")
    (project.scratch / "tool").write_text("1")
    set_up(project, "cat $(cat list.txt) link $SCRATCH/tool > out; test -e option || ls patches", "say $(cat out)")
    assert warm(project) == ["it has no snapshot yet"]
    for files, expected in [
        ({"main.c": "int a;", "other.c": "", "patches/a": "edited"}, "reused"),
        ({"inner.txt": "two"}, "inner.txt has changed"),
        ({"patches/b": ""}, "a file was added to patches or removed from it"),
        ({"option": ""}, "option is new"),
    ]:
        project.commit(files)
        assert warm(project) == [expected]
    (project.scratch / "tool").write_text("2")
    outcome = project.run(*WARM)
    assert (reuse(outcome), outcome.said) == ([f"{project.scratch}/tool has changed"], ["twotwo2"])


def test_variables_earlier_steps_and_age_count(project):
    set_up(project, "echo > out")
    warm(project)
    other_terminal = "SHLVL OLDPWD SHELL SSH_TTY TMUX_PANE VSCODE_IPC_AUTH_TOKEN STARSHIP_SESSION_KEY INVOCATION_ID"
    assert warm(project, **dict.fromkeys(other_terminal.split(), "another-terminal")) == ["reused"]
    assert warm(project, CFLAGS="-O1") == ["the machine's variable CFLAGS has changed"]
    assert warm(set_up(project, "echo > out", before="echo edited")) == ["a step before it has changed"]
    project.configure(NAMED + "snapshot_days = 0")
    assert warm(project) == ["its snapshot has expired"]


def test_a_variable_of_the_run_counts_only_where_it_is_used(project):
    project.configure(NAMED)
    project.commit({"version.sh": "echo $GITHUB_RUN_ID > b"})
    project.steps("""
        - uses: actions/checkout@v4
        - {name: Set up, run: echo $GITHUB_RUN_ID > a}
        - {name: Set up, run: sh version.sh}
        - {name: Set up, run: env | grep '^GITHUB_.*\\(HA\\|N_ID\\)' > c}
        - {name: Set up, run: echo > d}
        """)
    warm(project)
    by_name, in_a_file, by_value, unused = warm(project)
    assert (by_name, in_a_file, unused) == (*["the variable GITHUB_RUN_ID has changed"] * 2, "reused")
    assert by_value.startswith("the variable GITHUB_")


def test_what_a_snapshot_cannot_repeat_is_not_kept(project):
    (shared := project.scratch / "shared").mkdir()
    project.configure(f'{NAMED}never_snapshot = ["excluded"]\n[sandbox]\nshare = ["{shared}"]')
    project.steps("""
        - {name: Set up, run: exit 1, continue-on-error: true}
        - run: "$SCRATCH/bin/pip install missing && true\\ntrue"
        - {name: Set up, run: "true", env: {KEY: "${{ secrets.KEY }}"}}
        - {name: Set up, run: "true ${{ github.token }}"}
        - run: echo ${{ secrets.KEY }} > login
        - {name: Set up, run: wc login}
        - {name: Set up, run: echo $VENDOR_TOKEN > copy}
        - {name: Set up, run: echo ::add-mask::found-later}
        - {name: Set up, run: touch $SCRATCH/shared/file}
        - {name: Set up, run: ': > /dev/tcp/127.0.0.1/${GITHUB_API_URL##*:}'}
        - run: $SCRATCH/bin/pip install a || env A=b uptime || true
        - {name: Set up, id: excluded, run: "true"}
        - {name: Set up, run: "(while :; do ls; sleep 0.05; touch alive; done) &> /dev/null &"}
        - {name: Set up, run: "rm -f alive; until test -e alive; do sleep 0.02; done"}
        """)
    reasons = warm(project, "--secret", "KEY=correct-horse", VENDOR_TOKEN="battery-staple-9")
    assert reasons == [
        "it has no snapshot yet",
        "bash failed in it",
        "it is given a secret",
        "it is given a secret",
        "it read a secret in login",
        "it wrote a secret to copy",
        "it masked a secret",
        f"it wrote to {shared}, which outlasts the job",
        "it called GitHub's API",
        "it also runs uptime",
        "never_snapshot names it",
        "it left bash running",
        "bash is still running from an earlier step",
    ]
    assert snapshots(project) == []


def test_a_step_may_append_to_a_shared_log_and_runs_again_once_its_lines_are_gone(project):
    log = project.scratch / "log"
    set_up(project, "echo installed >> $SCRATCH/log", "echo tested >> $SCRATCH/log")
    project.configure(f'{NAMED}[sandbox]\nshare = ["{project.scratch}"]')
    assert [warm(project), warm(project)] == [["it has no snapshot yet"], ["reused"]]
    assert log.read_text().split() == ["installed", "tested", "tested"]
    log.write_text("a new first line\n")
    assert warm(project) == [f"{log} has changed"]


def test_a_fork_reads_and_never_writes_and_no_isolation_says_why(project):
    project.env = {name: project.env[name] for name in ("BRINGUP_HOME", "BRINGUP_LOCKS", "PATH", "GIT_CONFIG_GLOBAL")}
    project.env |= {"CITY": "Oslo", "JULIA_DEBUG": "all", "PYTHONPATH": os.pathsep.join(sys.path)}
    project.configure(NAMED)
    steps = "[uses: actions/checkout@v4, {name: Set up, run: sh setup.sh}]"
    project.workflow(f"on: [push, pull_request]\njobs: {{a: {{runs-on: any, steps: {steps}}}}}")
    project.write({"setup.sh": "touch a"})
    project.write({"fork.json": '{"pull_request": {"head": {"repo": {"full_name": "other/compiler"}}}}'})
    fork = "--event", "pull_request", "--payload", "fork.json"
    assert [warm(project, *event) for event in (fork, (), fork)] == [*[["it has no snapshot yet"]] * 2, ["reused"]]

    # A fork lacks these variables of the machine, so it must not get what was made with them.
    for script, name in ("touch a$BOARD", "BOARD"), ("touch a", "VENDOR_TOKEN"), ("cat cargo", "CARGO_TARGET"):
        project.write({"setup.sh": script, "cargo": ""})
        assert project.bringup("cache", "clear", "--warm").code == 0
        warm(project, **{name: "battery-staple-9"})
        outcome = project.run(*WARM, *fork, **{name: "battery-staple-9"})
        assert reuse(outcome) == [f"the variable {name} has changed"], outcome
    assert warm(project, "--isolation", "none") == ["snapshots need the sandbox, and the job runs with no isolation"]


@pytest.mark.parametrize("damaged", ["files/__w/compiler/compiler/out", "details.json.z"])
def test_a_damaged_snapshot_is_replaced(project, damaged):
    set_up(project, "echo good > out", "grep good out")
    warm(project)
    with open(os.path.join(snapshots(project)[0].folder, damaged), "r+b") as file:
        file.write(b"evil")
    assert [warm(project), warm(project)] == [["its snapshot was damaged or has just been removed"], ["reused"]]


def test_what_a_named_step_built_is_newer_than_the_new_checkout(project):
    then = "test first -nt README -a last -nt first -a old -ot README"
    set_up(project, "touch first; touch -d '1 second' last; touch -d 2001-01-01 old", then)
    assert [warm(project), warm(project)] == [["it has no snapshot yet"], ["reused"]]


def test_the_step_runs_if_its_snapshot_cannot_be_copied(project):
    project.write({"block.sh": ""})
    set_up(project, "echo a > a; echo z > z", "say $(cat a z) $(ls -A | grep -c bringup-)", "sh block.sh")
    warm(project)
    project.write({"block.sh": f"touch {copies.staged_path('z')}"})
    outcome = project.run(*WARM)
    assert reuse(outcome)[0].startswith("its snapshot could not be restored, and has been removed"), outcome
    assert (outcome.code, outcome.said) == (0, ["a z 0"])


def test_a_kept_job_outlives_the_snapshot_that_it_reused(project):
    script = f"mkdir $SCRATCH/tools; cd $SCRATCH/tools; {MANY_FILES}"
    set_up(project, script, "test ! -e broken; say $(ls $SCRATCH/tools | wc -l)")
    warm(project)
    project.write({"broken": ""})
    assert reuse(project.run(*WARM)) == ["reused"]
    folder = snapshots(project)[0].folder
    assert project.bringup("cache", "clear", "--warm").code == 0
    assert snapshots(project) == []
    assert project.bringup("shell", "--", "sh", "-c", "rm $SCRATCH/tools/1 broken").code == 0
    resumed = project.bringup("resume", "--json")
    assert (resumed.code, resumed.said) == (0, ["399"]), resumed
    eventually(lambda: snapshots(project) == [] and not os.path.exists(folder))


def test_a_kill_leaves_no_snapshot_and_legs_share_none_half_made(project):
    project.configure(f'{NAMED}[sandbox]\nshare = ["{project.scratch}"]')
    project.steps("- {name: Set up, run: 'touch a; echo > $SCRATCH/started; sleep 600'}")
    process = project.start(*WARM)
    project.await_file("started")
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert snapshots(project) == []
    project.jobs(f"""
        main:
          runs-on: any
          strategy: {{matrix: {{leg: [1, 2, 3]}}}}
          steps:
            - {{name: Set up, run: 'mkdir /tmp/legs-tools; cd /tmp/legs-tools; {MANY_FILES}'}}
            - run: rm /tmp/legs-tools/[123]
        """)
    warm(project)
    assert warm(project) == ["reused"] * 3


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_setup_action_keeps_its_tool_state_matcher_and_post_step(project):
    project.publish("lab/setup-tool", {
        "action.yml": "inputs: {token: {default: '${{ github.token }}'}}\n"
        "runs: {using: node20, main: main.js, post: post.js}",
        "main.js": """
            const fs = require("fs"), env = process.env, tool = `${env.RUNNER_TOOL_CACHE}/tool/1/x64`;
            fs.mkdirSync(tool, {recursive: true});
            fs.writeFileSync(`${tool}/tool`, "echo broken: here", {mode: 0o755});
            fs.writeFileSync(`${tool}.complete`, "");
            fs.appendFileSync(env.GITHUB_PATH, `${tool}\\n`);
            fs.appendFileSync(env.GITHUB_STATE, "version=1\\n");
            console.log(`::add-matcher::${__dirname}/matcher.json`);
            """,
        "post.js": "console.log(`said: post ${process.env.STATE_version}`)",
        "matcher.json": '{"problemMatcher": [{"owner": "t", "pattern": [{"regexp": "^broken: (.*)", "message": 1}]}]}',
    })  # fmt: skip
    project.commit({"outer/action.yml": "runs: {using: composite, steps: [{uses: lab/setup-tool@v1}]}"})
    project.steps("- uses: actions/checkout@v4\n- uses: ./outer\n- run: tool")
    first, second = project.run(*WARM), project.run(*WARM)
    assert (reuse(second), second.said) == (["reused"], ["post 1"]), second
    assert second.json["jobs"][0]["annotations"] == first.json["jobs"][0]["annotations"] != []


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_another_branch_runs_only_the_setup_actions_that_may_depend_on_it(project):
    read_event = "require('fs').readFileSync(process.env.GITHUB_EVENT_PATH); process.env.GITHUB_RUN_ID"
    actions = {"actions/setup-a": read_event, "lab/setup-b": read_event, "lab/setup-c": "process.env.GITHUB_JOB"}
    actions["lab/setup-d"] = "console.log(`said: ${process.env.GITHUB_REF_NAME}`)"
    for name, code in actions.items():
        project.publish(name, {"action.yml": "runs: {using: node20, main: main.js}", "main.js": code})
    project.steps("\n".join(f"- uses: {name}@v1" for name in actions))
    warm(project)
    project.git("checkout", "-b", "topic")
    outcome = project.run(*WARM)
    githubs, of_the_event, same, of_the_branch = reuse(outcome)
    assert (githubs, same, outcome.said) == ("reused", "reused", ["topic"])
    assert of_the_event.endswith("event.json has changed")
    assert of_the_branch.startswith("the variable GITHUB_REF")


def test_npms_logs_and_compile_cache_are_no_inputs_and_a_folder_named_like_a_script_is_kept(project):
    folders = "~/.npm/_logs $TMPDIR/node-compile-cache"
    before = f"mkdir -p {folders}; for folder in {folders}; do touch $folder/$GITHUB_RUN_ID; done"
    set_up(project, f"ls {folders}; mkdir $RUNNER_TEMP/step-cli", "test -d $RUNNER_TEMP/step-cli", before)
    project.env["HOME"] = project.env["TMPDIR"] = str(project.scratch)
    assert [warm(project), warm(project)] == [["it has no snapshot yet"], ["reused"]]


def test_pip_runs_again_for_its_requirements_and_not_for_a_source(project):
    for version in "12":
        with zipfile.ZipFile(project.scratch / f"greet-{version}-py3-none-any.whl", "w") as wheel:
            info = f"greet-{version}.dist-info"
            wheel.writestr("greet.py", f"print('said: {version}')")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: greet\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    project.commit({"requirements.txt": "-r base.txt", "base.txt": "greet==1", "main.c": ""})
    project.steps(f"""
        - uses: actions/checkout@v4
        - run: {sys.executable} -m pip install --no-index -f $SCRATCH --target lib -r requirements.txt
        - run: {sys.executable} lib/greet.py
        """)
    warm(project)
    for files, expected in (
        ({"main.c": "int a;", "new.c": "", "new.py": ""}, ["reused", "1"]),
        ({"base.txt": "greet==2"}, ["base.txt has changed", "2"]),
    ):
        project.commit(files)
        outcome = project.run(*WARM)
        assert [*reuse(outcome), *outcome.said] == expected, outcome
    project.commit({"pip.py": "exit(1)"})  # which `python -m pip` now runs
    assert reuse(project.run(*WARM)) == ["pip.py is new"]


def test_an_installer_that_only_looks_at_a_source_is_reused_after_an_edit(project):
    project.write({"bin/pip": "#!/bin/sh\nif test -s main.py; then touch installed; fi\n"}, project.scratch)
    (project.scratch / "bin/pip").chmod(0o755)
    project.steps("""
        - uses: actions/checkout@v4
        - run: if ! which no-such-tool; then $SCRATCH/bin/pip install -e . | tee log; fi
        """)
    reasons = []
    for text in "a = 1", "a = 100", "":
        project.write({"main.py": text})
        reasons += warm(project)
    assert reasons == ["it has no snapshot yet", "reused", "main.py has changed"]


def test_the_quota_removes_the_least_recently_used_snapshot(project):
    project.configure(f"{NAMED}quota_gib = {2.5 / 1024}")
    project.steps("- {name: Set up, run: 'yes $SIZE | head -c 1000000 > big'}")
    reasons = [warm(project, "--env", f"SIZE={name}")[0] == "reused" for name in "abacab"]
    assert reasons == [False, False, True, False, True, False]


def test_apt_and_owners_on_an_image(on_image):
    write_apt_repository(on_image.root / "debs")
    on_image.configure(NAMED)
    steps = f"""
        - uses: actions/checkout@v4
        - run: echo "deb [trusted=yes] file:$PWD/debs ./" | sudo tee /etc/apt/sources.list /run/earlier /etc/hosts
        - name: Set up
          run: |
            sudo mkdir -pm 750 /srv/locked locked; sudo chown 1234:55 /srv/locked locked; sudo rm /etc/only-in*
            sudo sh -c 'cd /srv/locked; {MANY_FILES}; chmod 4755 1'
        - run: sudo apt-get update && sudo apt-get install test-outer
        - run: |
            say $(cat /usr/share/test-inner) $(ls /etc/only-in* /run/earlier) $(cut -c1-3 /etc/hosts)
            say $(sudo stat -c '%u:%g %a' / /srv/locked locked /srv/locked/1)
        - run: test ! -e ~/mended || sudo apt-get remove test-outer; sudo test -e ~/mended -a -e /srv/locked/2
        """
    run_steps(on_image, steps, "--warm")
    outcome = run_steps(on_image, steps, "--warm")
    assert (outcome.code, reuse(outcome)) == (1, ["reused"] * 2), outcome
    assert outcome.said == ["inner is installed /run/earlier deb", "0:0 755 1234:55 750 1234:55 750 0:0 4755"]
    assert on_image.bringup("cache", "clear", "--warm").code == 0
    assert on_image.bringup("shell", "--", "touch", "/home/runner/mended").code == 0
    assert (resumed := on_image.bringup("resume")).code == 0, resumed


def test_a_container_that_runs_in_the_sandbox(nobodys, root_tar):
    nobodys.configure(f'{NAMED}[containers]\nengine = "none"\n[containers.images]\nbox = "{root_tar}"')
    nobodys.jobs(f"""
        main:
          runs-on: any
          container: box
          steps:
            - {{name: Set up, run: 'mkdir /usr/tools; cd /usr/tools; {MANY_FILES}; chown 42 1'}}
            - run: test $(stat -c %u /usr/tools/1) = 42
        """)
    assert [warm(nobodys), warm(nobodys)] == [["it has no snapshot yet"], ["reused"]]
    nobodys.bringup("image", "remove", "container:box")
    nobodys.bringup("cache", "clear", "--warm")


def test_after_a_failed_rename_in_a_layer_the_snapshots_are_copied(nobodys):
    nobodys.configure(NAMED)
    steps = f"""
        - {{name: Set up, run: 'mkdir ~/tools; cd ~/tools; {MANY_FILES}'}}
        - run: cd; perl -e 'rename "tools", "moved" or die $!'
        """
    first, second, third = (run_steps(nobodys, steps, "--warm") for _ in range(3))
    assert (first.code, second.code, third.code, reuse(third)) == (0, 1, 0, ["reused"]), third
    assert "so a cold run may pass" in second.text


def test_an_ordinary_user_on_the_host(nobodys):
    nobodys.configure(NAMED)
    steps = f"""
        - {{name: Set up, run: 'mkdir ~/tools venv; touch venv/a; cd ~/tools; {MANY_FILES}; chmod 555 .'}}
        - run: say $(ls ~/tools | wc -l) $(stat -c %a ~/tools /tmp) $(ls venv); touch ~/more /tmp/more-of-nobodys
        """
    run_steps(nobodys, steps, "--warm")
    outcome = run_steps(nobodys, steps, "--warm")
    assert (outcome.code, reuse(outcome), outcome.said) == (0, ["reused"], ["400 555 1777 a"]), outcome
