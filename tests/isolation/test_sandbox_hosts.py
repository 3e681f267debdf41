"""The sandbox on other kinds of host, each staged in a mount namespace of its own."""

import errno
import os
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest
from project import BRINGUP, Outcome
from sandboxes import as_root, needs_sandbox, program

import bringup
from bringup.errors import BringupError
from bringup.isolation.paths import is_within
from bringup.isolation.sandbox import host_mounts, probe
from bringup.isolation.sandbox.layers import Layers
from bringup.isolation.sandbox.mount_table import Mount

pytestmark = [needs_sandbox, as_root]
NOBODY = 65534


def on_host(staging, code, home, cwd):
    command = ["unshare", "--mount", "sh", "-ec", f'{staging}\nexec "$@"', "sh", *program(textwrap.dedent(code), home)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_other_mounts_are_copied_on_write_too(home, tmp_path):
    staging = """
        mount --make-rshared /
        mkdir 'vendor, inc:' alias home; touch file
        mount --bind home alias
        mount -t tmpfs tmpfs vendor*; cd vendor*; echo tool > tool
        mkdir covered; mount -t tmpfs tmpfs covered; mkdir covered/deep; mount -t tmpfs tmpfs covered/deep
        mount -t tmpfs tmpfs covered; echo top > covered/top; mount --bind tool ../file
    """
    code = """
        def mount_ids():  # a container that ends meanwhile takes its mounts away
            return {line.split()[0] for line in open("/proc/self/mountinfo")}
        before = mount_ids()
        script = f"cd '{os.getcwd()}'; echo changed >> tool; echo $(cat tool ../file; ls covered; ls ../alias)"
        print(shell(machine := make_machine(home), script))
        print(open("tool").read().strip(), mount_ids() <= before)
    """
    assert on_host(staging, code, home, tmp_path) == ["tool changed tool top", "tool True"]


@pytest.mark.skipif("hugetlbfs" not in Path("/proc/filesystems").read_text(), reason="the kernel has no hugetlbfs")
def test_huge_pages_are_there_and_their_files_end_with_the_job(home, tmp_path):
    code = """
        print(shell(make_machine(home), f"cd {os.getcwd()}/huge; touch page; stat -f -c %T page"))
        print(os.listdir("huge"))
    """
    assert on_host("mkdir huge; mount -t hugetlbfs none huge", code, home, tmp_path) == ["hugetlbfs", "[]"]


def test_a_home_on_an_overlay_keeps_its_layers_elsewhere_until_they_are_garbage(home, tmp_path):
    staging = """
        mkdir lower upper scratch home
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch overlay home
        mount -t tmpfs tmpfs /var/tmp
    """
    code = """
        import shutil
        print("kept in /var/tmp/" in diagnose(home)[1])
        shell(machine := make_machine(home, "one"), "echo kept > /etc/mine")
        machine.close()
        os.rename("home/work/one", "home/work/two")
        print(shell(machine := make_machine(home, "two"), "cat /etc/mine; ls /var/tmp/*"))
        machine.close()
        shutil.rmtree("home/work/two")
        (first,) = Path("/var/tmp").glob("*/*")
        make_machine(home, "three").close()
        print(first.exists())
    """
    assert on_host(staging, code, home, tmp_path) == ["True", "kept", "False"]


def test_without_namespaces_auto_says_so_and_sandbox_refuses(project):
    def run(isolation):
        command = ["setpriv", "--bounding-set=-sys_admin", *BRINGUP, "run", "--isolation", isolation]
        return Outcome(subprocess.run(command, cwd=project.root, env=project.env, capture_output=True))

    assert project.steps("- run: say ran").run("--isolation", "sandbox").code == 0  # which is remembered
    auto, insisting = run("auto"), run("sandbox")
    assert auto.said == ["ran"]
    assert "Jobs run without a sandbox and can change this machine, because the kernel refuses" in auto.stderr
    assert (insisting.code, "--privileged" in insisting.stderr) == (2, True)


def test_an_ordinary_users_job_keeps_its_changes_when_mounts_come_and_go(tmp_path):
    host, layers = tmp_path / "host", Layers(str(tmp_path / "layers"), as_real_root=False)
    for name in "scratch", "docker":
        (host / name).mkdir(parents=True)
    (host / "file").touch()
    scratch = str(host / "scratch")
    always, container = (Mount(str(path), "tmpfs", [], "", "/") for path in (host, host / "docker"))

    def upper_of_scratch(*mounts):
        steps = list(host_mounts.as_user(layers, [always, *mounts], {"/proc", "/sys", "/dev"}, [scratch]))
        ((_, target, _, layer, _),) = (step for step in steps if "overlay" in step[0] and is_within(scratch, step[1]))
        return Path(layer, "upper", os.path.relpath(scratch, target))

    (upper_of_scratch() / "built").touch()
    (beside := upper_of_scratch().parent / "file").touch()
    with pytest.raises(BringupError, match="docker has been mounted"):
        upper_of_scratch(container)
    beside.rename(beside.with_name("new"))
    for mounts in [], [container], []:
        assert os.listdir(upper_of_scratch(*mounts)) == ["built"]
    assert os.path.exists(f"{layers.plain('/')[2]}{host}/new")


@pytest.mark.parametrize("has_layer_of_var", [False, True])
def test_an_ordinary_users_var_tmp_does_not_depend_on_the_overlay_of_var(tmp_path, has_layer_of_var):
    layers = Layers(str(tmp_path), as_real_root=False)
    if has_layer_of_var:  # as a job has that an earlier release kept
        layers.overlay("/var", "/var", opened=["/var/tmp"])
    for _ in range(2):
        steps = host_mounts.as_user(layers, [], {"/proc", "/sys", "/dev"}, ["/var/tmp"])
        targets = [step[1] for step in steps if is_within(step[1], "/var")]
        assert targets == (["/var"] if has_layer_of_var else ["/var", "/var/tmp"])


def test_an_ordinary_user_gets_copies_of_their_own_files():
    script = """
        from contextlib import closing
        from bringup.system.removal import remove_tree
        from bringup.isolation.select import create_machine
        from bringup.isolation.protocol import MachineSpec, Folders, Home
        from bringup.isolation.sandbox.probe import diagnose
        from bringup.config.reader import load_settings
        import os, sys

        home = Home(os.path.expanduser("~/state"))
        print(*diagnose(home)[:2], flush=True)
        work = home.folder("work", "job")
        folders = Folders(work, work, home.folder("tools", "0"), work)
        spec = MachineSpec("sandbox", home, load_settings(home), "lab/app", (), work, folders, os.environ, print)
        for script in sys.argv[1:]:
            with closing(create_machine(spec._replace(withheld=["/dev/full"]))) as machine:
                machine.attach(["sh", "-c", script], os.environ, "/")
        print(open(machine.reach("/__w/made")).read().strip())
        remove_tree(work)
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's folders are closed to others
        folder, mark = Path(name), f"/var/tmp/{Path(name).name}"
        shutil.copytree(bringup.__path__[0], folder / "bringup")
        (folder / "user/state").mkdir(parents=True)
        (folder / "user/state/config.toml").write_text('[sandbox]\npersist = ["~/.cache/ccache"]')
        (folder / "user/file").write_text("mine\n")
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder / "user"], check=True)
        folder.chmod(0o755)
        first = f"echo changed >> ~/file; echo temporary > {mark}; echo made > /__w/made; touch ~/.cache/ccache/o"
        second = f"echo $(id -u; cat ~/file {mark}; ls ~/state; ls /dev/full; touch /etc/passwd || echo refused)"
        user = {
            "user": NOBODY,
            "group": NOBODY,
            "extra_groups": [],
            "env": {"HOME": f"{name}/user", "PATH": os.defpath},
        }
        if subprocess.run(["sh", "-c", "python3 -c 'import tomllib'"], cwd="/", capture_output=True, **user).returncode:
            pytest.skip("nobody has no Python 3.11")
        command = ["python3", "-c", textwrap.dedent(script), first, second]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, **user)
        if done.stdout.startswith("False ordinary users may not"):
            pytest.skip(done.stdout)
        assert done.stdout.splitlines() == [
            "True jobs can change copies of your own files, and sudo works in those that run on an image",
            f"{NOBODY} mine changed temporary refused",
            "made",
        ], done.stderr
        assert ((folder / "user/file").read_text(), os.path.exists(mark)) == ("mine\n", False)
        assert [path.name for path in folder.glob("user/state/persist/*/*/*")] == ["o"]
        assert not list(folder.glob("user/state/work/*"))


def test_a_shortage_is_not_remembered_as_a_machine_with_no_sandbox(home, monkeypatch):
    def run_out(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="Too many"):
        patched.setattr(probe, "_make_sandbox", run_out)
        probe.probe_sandbox(home)
    assert not probe.probe_sandbox(home).obstacle
