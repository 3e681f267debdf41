# ruff: noqa: F811
"""Jobs on images, as an ordinary user and as root."""

import gzip
import json
import os
import shutil
import subprocess
from contextlib import closing
from functools import partial

import project as projects
import pytest
from fleets import fleet  # noqa: F401
from images import LABEL, NOBODY, require, run_steps, write_apt_repository
from project import eventually
from registries import LOGIN, build_image, registry  # noqa: F401
from serving import ServerProcess


def files_of_jobs(project):
    return [path for name in ("work", "trash", "kept") for path in project.home.glob(f"{name}/*")]


def test_a_job_is_runner_with_a_real_sudo_and_starts_clean(on_image):
    write_apt_repository(on_image.root / "debs")
    steps = """
        - uses: actions/checkout@v4
        - run: |
            say $(id -un) $(id -u) $HOME $(sudo id -un) $(stat -c %U README / /usr/bin/sudo) $(ls /etc/only-in*)
            touch /usr/x /x 2> /dev/null || say refused
            test -e /usr/share/test-outer -o -e ~/litter || say clean
            echo "deb [trusted=yes] file:$PWD/debs ./" | sudo tee /etc/apt/sources.list
            sudo apt-get update && sudo apt-get install test-outer
            say $(cat /usr/share/test-inner)
            touch ~/litter
            sudo mkdir -m 700 locked && sudo touch locked/file && sudo chown -R 1234:1234 locked
        """
    for _ in range(2):
        outcome = run_steps(on_image, steps)
        assert outcome.said == [
            "runner 1001 /home/runner root runner root root /etc/only-in-the-image",
            "refused",
            "clean",
            "inner is installed",
        ], outcome
    assert not os.path.exists("/usr/share/test-outer")
    eventually(lambda: not files_of_jobs(on_image))


def test_a_few_files_that_only_the_images_root_can_remove_are_removed(on_image):
    outcome = run_steps(on_image, "- run: touch ~/litter; sudo touch /etc/litter")
    assert outcome.code == 0, outcome
    eventually(lambda: not files_of_jobs(on_image))


def test_an_overlays_own_folders_are_open_to_the_user_who_has_to_remove_them(nobodys):
    assert run_steps(nobodys, "- run: exit 1").code == 1
    folders = [path for path in nobodys.home.glob("kept/**/work/work/**") if path.is_dir()]
    assert {oct(folder.stat().st_mode & 0o700) for folder in folders} == {"0o700"}


def test_only_the_ways_to_the_network_carry_over_from_the_users_shell(on_image):
    user_home = on_image.folder / "user"
    on_image.env.pop("PIP_CERT", None)
    pip = "[global]\nindex-url = http://mirror.test/pypi\nfind-links = /wheels\nno-binary = :all:\n"
    files = {".config/pip/pip.conf": pip, ".npmrc": "registry=http://mirror.test/npm\n//r/:_authToken=x\n", "ca": "CA"}
    files[".config/pip/pip.conf"] += f"cert = {user_home}/ca\n"
    on_image.write(files, user_home)
    on_image.git("config", "--global", "url.http://mirror.test/git/.insteadOf", "https://example.test/")
    outcome = run_steps(
        on_image,
        """
        - run: |
            say "[$CC]" $LANG $ImageOS $DEBIAN_FRONTEND $(umask) $PATH
            say $HTTPS_PROXY $(sudo printenv https_proxy GOPROXY) $(cat $SSL_CERT_FILE)
            say $(cat /etc/xdg/pip/pip.conf $NPM_CONFIG_GLOBALCONFIG)
            say $(cat $PIP_CERT /run/bringup/gitconfig; grep -c bringup/gitconfig /etc/gitconfig)
            say $(cat /etc/resolv.conf)
        """,
        CC="icc",
        LANG="de_DE.UTF-8",
        HOME=str(user_home),
        XDG_CONFIG_HOME="",
        https_proxy="http://127.0.0.1:9",
        GOPROXY="http://mirror.test/go",
        SSL_CERT_FILE=str(user_home / "ca"),
    )
    with open("/etc/resolv.conf") as resolver:
        assert outcome.said == [
            "[] C.UTF-8 ubuntu24 noninteractive 0022"
            " /home/runner/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "http://127.0.0.1:9 http://127.0.0.1:9 http://mirror.test/go CA",
            "[global] index-url = http://mirror.test/pypi registry=http://mirror.test/npm",
            'CA[url "http://mirror.test/git/"] insteadof = "https://example.test/" 1',
            " ".join(resolver.read().split()),
        ], outcome


def test_a_forks_job_gets_no_mirrors_password(on_image):
    on_image.write({"pip.conf": "[global]\nindex-url = http://ada:hunter2@mirror.test/\n"}, on_image.folder)
    pull = {
        "number": 1,
        "head": {"repo": {"full_name": "stranger/compiler"}},
        "base": {"repo": {"full_name": "lab/compiler"}},
    }
    on_image.write({"fork.json": json.dumps({"pull_request": pull})})
    steps = '- run: say $(cat /etc/xdg/pip/pip.conf) "[$GOPROXY]"'
    env = {"PIP_CONFIG_FILE": str(on_image.folder / "pip.conf"), "GOPROXY": "http://ada:hunter2@mirror.test/"}
    assert run_steps(on_image, steps, **env).said[0].count("hunter2") == 2
    assert run_steps(on_image, steps, "--payload", "fork.json", **env).said == ["[global] []"]


def test_other_labels_and_isolation_none_get_the_host(on_image):
    steps = "- run: say $(ls /etc/only-in-the-image 2> /dev/null || echo host)"
    assert run_steps(on_image, steps, label="[self-hosted, Ubuntu-Latest]").said == ["/etc/only-in-the-image"]
    assert run_steps(on_image, steps, label="ubuntu-22.04").said == ["host"]
    assert run_steps(on_image, steps, "--isolation", "none").said == ["host"]


def test_the_cache_artifacts_and_javascript_reach_the_images_files(on_image):
    if not shutil.which("node", path=on_image.env["PATH"]):
        pytest.skip("needs node")
    script = "console.log('said:', require('fs').readdirSync('/etc').filter(name => /only/.test(name))[0])"
    on_image.write({"act/action.yml": "runs: {using: node20, main: main.js}", "act/main.js": script})
    steps = """
        - uses: actions/checkout@v4
        - uses: ./act
        - {uses: actions/cache@v4, with: {path: ~/.cache/tool, key: one}}
        - run: say $(cat ~/.cache/tool/file || echo miss); mkdir -p ~/.cache/tool; echo hit > ~/.cache/tool/file
        - run: echo product | sudo tee /usr/share/product
        - {uses: actions/upload-artifact@v4, with: {name: out, path: /usr/share/product}}
        - {uses: actions/download-artifact@v4, with: {name: out, path: ~/in}}
        - run: say $(cat ~/in/product) $(stat -c %U ~/in/product ~/.cache)
        """
    for cached in "miss", "hit":
        outcome = run_steps(on_image, steps)
        assert outcome.said == ["only-in-the-image", cached, "product runner runner"], outcome


def test_a_failed_job_is_kept_without_secrets_and_goes_on_on_its_own_image(on_image, root_tar):
    steps = """
        - uses: actions/checkout@v4
        - run: sudo chown -R 1234:1234 .
        - run: sudo mkdir -m 700 /locked; echo "$KEY" | sudo sh -c 'umask 77; cat > /locked/key'
          env: {KEY: "${{ secrets.KEY }}"}
        - run: test -e /mended; say $(sudo wc -c /locked/key) $(sudo grep -c ^hunter2 /locked/key)
        - run: say $(cat README new/file)
        """
    secret = "--secret", "KEY=hunter2-hunter2"
    assert run_steps(on_image, steps, *secret).code == 1
    assert on_image.bringup("shell", "--", "sudo", "cat", "/locked/key").stdout == "***************\n"
    assert on_image.bringup("shell", "--", "sudo", "touch", "/mended").code == 0
    assert "still needs its files" in on_image.bringup("image", "remove", LABEL).stdout
    on_image.write({"README": "edited ", "new/file": "added"})  # for a workspace that is another user's by now
    assert on_image.bringup("resume", "--plain", *secret).said == ["16 /locked/key 1", "edited added"]
    assert "the image from" in on_image.bringup("gc").stdout
    assert [path.name for path in on_image.home.glob("images/*")] == ["labels"]
    eventually(lambda: not files_of_jobs(on_image))


def test_a_cancelled_job_ends_what_runs_as_root(on_image):
    on_image.configure(f'[sandbox]\nshare = ["{on_image.scratch}"]')
    on_image.jobs(f"""
        main:
          runs-on: {LABEL}
          steps: [run: "sudo sh -c 'echo > {on_image.scratch}/started; exec sleep 7531'"]
        """)
    process = on_image.start("--isolation", "sandbox")
    on_image.await_file("started")
    process.terminate()
    assert on_image.finish(process).results == {"main": "cancelled"}
    assert not subprocess.run(["pgrep", "-f", "^sleep 7531"], capture_output=True).stdout


def test_persistent_folders_lie_in_the_jobs_home_and_shares_hide_bringups(on_image):
    on_image.configure(f'[sandbox]\npersist = ["~/.cache/ccache"]\nshare = ["{on_image.folder}"]')
    steps = f"""
        - run: echo x >> ~/.cache/ccache/runs; say $(cat ~/.cache/ccache/runs) $(stat -c %U ~/.cache)
        - run: say "[$(ls {on_image.home})]" $(ls {on_image.folder}/bin)
        """
    assert run_steps(on_image, steps).said == ["x runner", "[] say"]
    assert run_steps(on_image, steps).said[0] == "x x runner"


def nvidia_spec(library, **changes):
    """As `nvidia-ctk cdi generate` lays one out."""
    hook = {"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook"}
    links = ["nvidia-cdi-hook", "create-symlinks", "--link", f"{library.name}::/opt/driver/libcard.so"]
    cache = ["nvidia-cdi-hook", "update-ldcache", "--folder", "/opt/driver"]
    devices = {"0": ["/dev/full"], "1": ["/dev/random"], "all": ["/dev/full", "/dev/random"]}
    return json.dumps(
        {
            "cdiVersion": "0.5.0",
            "kind": "nvidia.com/gpu",
            "devices": [
                {"name": name, "containerEdits": {"deviceNodes": [{"path": n} for n in nodes], "env": [f"CARD={name}"]}}
                for name, nodes in devices.items()
            ],
            "containerEdits": {
                "mounts": [{"hostPath": str(library), "containerPath": f"/opt/driver/{library.name}"}],
                "hooks": [{**hook, "args": links}, {**hook, "args": cache}],
            },
            **changes,
        }
    )


def test_a_leased_device_comes_with_its_drivers_libraries(on_image):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library, cards = on_image.scratch / "libcard.so.570.86", on_image.scratch
    subprocess.run(["cc", "-shared", "-Wl,-soname,libcard.so.1", "-xc", os.devnull, "-o", library], check=True)
    on_image.write({"card0": "", "card1": "", "sdk/version": "3"}, cards)
    spec = nvidia_spec(library).replace("/dev/full", f"{cards}/card0").replace("/dev/random", f"{cards}/card1")
    on_image.write({"cdi/nvidia.json": spec}, on_image.home)
    on_image.configure(f"""
        [[devices]]
        id = "card0"
        nodes = ["{cards}/card0"]
        mounts = ["{cards}/sdk"]
        [[devices]]
        id = "card1"
        nodes = ["{cards}/card1"]
        """)
    steps = f"""
        - run: |
            say $BRINGUP_DEVICES $CARD $(ls {cards} 2> /dev/null) $(readlink /opt/driver/libcard.so)
            say $(/sbin/ldconfig -p | grep -o '/opt/driver/libcard.so.1')
            say $(sudo touch {cards}/sdk/version /opt/driver/{library.name} 2>&1 | grep -c Read-only)
        """
    outcome = run_steps(on_image, steps, label=f"[{LABEL}, card0]")
    assert outcome.said == [f"card0 0 card0 sdk {library.name}", "/opt/driver/libcard.so.1", "2"], outcome
    assert run_steps(on_image, steps).said == ["", "", "0"]

    library.unlink()
    outcome = run_steps(on_image, steps, label=f"[{LABEL}, card0]")
    assert outcome.code == 1
    assert f"names {library}, which the driver no longer has; write it anew" in outcome.text


def test_a_container_runs_in_the_sandbox_where_no_engine_answers(on_image, root_tar):
    on_image.configure(f'[containers]\nengine = "no-such-engine"\n[containers.images]\n"lab/sdk:3" = "{root_tar}"')
    on_image.write({"data/input": "input\n"}, on_image.scratch)
    on_image.jobs(f"""
        root:
          runs-on: {LABEL}
          container:
            image: lab/sdk:3
            env: {{ONE: one}}
            options: --env TWO=two --cpus 1
            volumes: ["{on_image.scratch}/data:/data:ro", "store:/store", "/proc/absent:/android"]
          steps:
            - uses: actions/checkout@v4
            - run: mkdir -m 700 out; touch out/file /android/file; chown -R 1001 out
            - {{uses: actions/upload-artifact@v4, with: {{path: out, if-no-files-found: error}}}}
            - run: |
                echo said: $(id -un) $HOME $ONE $TWO "[$CC$ImageOS]" $(cat README /data/input) ${{BASH:-sh}}
                touch /usr/x ~/x; chown 42:42 /usr/x; echo stored > /store/file; ! touch /data/x
        builder:
          needs: root
          runs-on: any
          container: {{image: "lab/sdk:3", options: --user builder, volumes: ["store:/store"]}}
          steps:
            - uses: actions/checkout@v4
            - run: |
                echo more >> README; touch ~/x; echo said: $(id -un) $(cat /store/file) $(ls /usr/x)
                test -e ~/mended
        """)
    outcome = on_image.run(CC="icc")
    assert outcome.said == ["root /github/home one two [] hello input sh", "builder stored"], outcome
    assert "these options of the container have no effect: --cpus" in outcome.text
    assert on_image.bringup("shell", "--", "touch", "/github/home/mended").code == 0
    assert on_image.bringup("resume").code == 0
    assert "Getting" not in on_image.run("--job", "root").text


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("container: {image: box, options: --platform linux/s390x}", "asks for linux/s390x, which needs a container"),
        ("container: {image: box, options: --user stranger}", "the image has no user 'stranger'"),
        ("container: box, services: {db: {image: box}}", "turns container engines off"),
        ("container: absent", "the image absent is not on this machine"),
    ],
)
def test_what_needs_an_engine_fails_without_one(on_image, root_tar, job, message):
    on_image.configure(f'[containers]\nengine = "none"\npull = "never"\n[containers.images]\nbox = "{root_tar}"')
    outcome = on_image.jobs(f"main: {{runs-on: any, {job}, steps: [run: 'true']}}").run()
    assert (outcome.code, message in outcome.text) == (1, True), outcome


def test_a_containers_image_is_pulled_once_with_its_credentials(nobodys, registry, root_tar):
    image = build_image(
        [root_tar.read_bytes()], compress=partial(gzip.compress, compresslevel=0), env=["SDK=3"], user="builder"
    )
    name = registry.push("private/sdk:3", image)
    nobodys.configure('[containers]\nengine = "none"')
    nobodys.jobs(f"""
        main:
          runs-on: any
          strategy: {{matrix: {{leg: [1, 2]}}}}
          container:
            image: {name}
            credentials: {{username: {LOGIN[0]}, password: "${{{{ secrets.PASSWORD }}}}"}}
          steps: [run: "echo said: $SDK $(id -un)"]
        """)
    refused = nobodys.run("--secret", "PASSWORD=wrong")
    assert (refused.code, "no container engine answers, and bringup cannot get the image" in refused.text) == (1, True)
    outcome = nobodys.run("--secret", f"PASSWORD={LOGIN[1]}")
    assert (outcome.said, outcome.text.count("Getting")) == (["3 builder"] * 2, 1), outcome


FAILING_ON_IMAGE = f"""
    main:
      runs-on: {LABEL}
      steps:
        - uses: actions/checkout@v4
        - run: echo "said:" $(id -un) $(sudo id -un) $(cat README); sudo touch /usr/built
        - run: test -e /usr/mended
    """


def mend_and_resume(server):
    run = server.dispatch()
    assert server.wait(run)["result"] == "failure"
    assert "said: runner root hello" in server.project.bringup("logs", str(run), **server.env()).stdout
    shell = server.project.bringup("shell", str(run), "--", "sudo", "mv", "/usr/built", "/usr/mended", **server.env())
    assert shell.code == 0, shell
    assert server.project.bringup("resume", str(run), **server.env()).code == 0


def test_a_server_runs_jobs_on_its_images(on_image, monkeypatch):
    monkeypatch.setattr("serving.BRINGUP", projects.BRINGUP)
    on_image.configure('[machine]\nlabels = ["other"]')
    on_image.workflow("on: workflow_dispatch\njobs:" + FAILING_ON_IMAGE)
    with closing(ServerProcess(on_image)) as server:
        server.start("--isolation", "sandbox").add_repo()
        mend_and_resume(server)


def test_an_agent_takes_the_labels_of_images_that_are_added_while_it_runs(fleet, root_tar):
    require("this-user")
    fleet.start()
    agent = fleet.agent("a", "other", flags=["--isolation", "sandbox"])
    add = "image", "add", LABEL, "--from", str(root_tar), "--bare"
    assert fleet.project.bringup(*add, BRINGUP_HOME=str(agent.home)).code == 0
    fleet.push_jobs(FAILING_ON_IMAGE)
    mend_and_resume(fleet)


def test_a_home_in_a_groups_shared_folder_works(nobodys, root_tar):
    nobodys.home.mkdir()
    os.chown(nobodys.home, NOBODY, 4321)
    nobodys.home.chmod(0o2770)
    assert nobodys.bringup("image", "add", LABEL, "--from", str(root_tar), "--bare").code == 0
    outcome = run_steps(nobodys, "- run: touch file; sudo chown 42 file; say $(stat -c %u:%G file)")
    assert outcome.said == ["42:runner"], outcome


def test_a_tool_is_published_whole_or_not_at_all_and_goes_with_its_image(on_image):
    steps = """
        - run: |
            cd $RUNNER_TOOL_CACHE; say $(ls */*/x64/*)
            mkdir -p open/1/x64 locked/1/x64; touch open/1/x64/file {open,locked}/1/x64.complete
            sudo install -m 600 /dev/null locked/1/x64/file
        """
    on_image.write({"tools/lab+compiler/published/of-the-host/1/x64/file": ""}, on_image.home)
    assert run_steps(on_image, steps).said == [""]
    is_root = on_image.home.stat().st_uid == 0  # who can read every file
    assert run_steps(on_image, steps).said == ["locked/1/x64/file open/1/x64/file" if is_root else "open/1/x64/file"]
    assert on_image.bringup("image", "remove", LABEL).code == 0
    assert not list(on_image.home.glob("tools/installed/*/*"))
