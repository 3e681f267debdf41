"""A small Debian root made of this machine's own packages, and projects whose jobs run on it.

As root, each test runs twice: as root, and as the user nobody, who has subordinate ids only in a mount namespace of the
test's own.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import project as projects
import pytest
from registries import file, folder, layer

import bringup
from bringup.errors import BringupError
from bringup.system.user_namespace import subordinate_ids

NOBODY = 65534
SUBORDINATE_IDS = "nobody:700000:65536\n"
LABEL = "ubuntu-latest"

_PACKAGES = "apt bash coreutils dash diffutils findutils grep libc-bin sed sudo util-linux"
_NOT_COPIED = re.compile(r"/usr/share/(doc|man|locale|info)/|/gconv/|/etc/sudoers|/etc/apt/|/var/")
_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/bash\n_apt:x:42:65534::/:/bin/false\nbuilder:x:1000:1000::/:/bin/sh\n",
    "etc/group": "root:x:0:\nbuilder:x:1000:\nnogroup:x:65534:\n",
    "etc/shadow": "root:*:::::::\n",
    "etc/sudoers": 'Defaults env_reset, secure_path="/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"\n'
    "root ALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n",
    "etc/pam.d/sudo": "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session")),
    "etc/only-in-the-image": "",
    "var/lib/dpkg/status": "",
}
_FOLDERS = """etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d var/lib/dpkg/info var/lib/dpkg/updates
    var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt root"""


def _dpkg_query(*arguments):
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def _installed_with_dependencies():
    rows = _dpkg_query("-W", "-f", "${db:Status-Status} ${Package} ${Pre-Depends},${Depends}\n").splitlines()
    needs = {row.split()[1]: row.split(" ", 2)[2] for row in rows if row.startswith("installed ")}
    found, pending = set(), [*_PACKAGES.split(), "dpkg", "tar"]
    while pending:
        if (name := pending.pop()) in needs and name not in found:
            found.add(name)
            pending += re.findall(r"(?:^|,) ?([\w.+-]+)", needs[name])
    return found


def write_root(path, *, with_sudo=True):
    packages = _installed_with_dependencies() - (set() if with_sudo else {"sudo"})
    listed = [line for line in _dpkg_query("-L", *packages).splitlines() if line.startswith("/") and line != "/."]
    paths = {os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name)) for name in listed}
    paths |= {"/bin", "/sbin", "/lib", "/lib64", os.path.realpath("/bin") + "/sh"}
    own = {name: file(text.encode(), mode=0o644) for name, text in _FILES.items()}
    Path(path).write_bytes(layer(own | {name: folder() for name in _FOLDERS.split()}))
    with tarfile.open(path, "a") as archive:
        for name in sorted(paths):
            if os.access(name, os.R_OK) and not _NOT_COPIED.search(name) and name[1:] not in own:
                archive.add(name, recursive=False)
    return path


@pytest.fixture(scope="session")
def open_folder():
    """A folder that every user can read."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def root_tar(open_folder):
    if not shutil.which("dpkg-query") or "sudo" not in _installed_with_dependencies():
        pytest.skip("needs Debian or Ubuntu with the package sudo")
    return write_root(open_folder / "root.tar")


@contextmanager
def project_of(user, ids=SUBORDINATE_IDS):
    """Gives a project, and the command that starts bringup as that user."""
    with tempfile.TemporaryDirectory() as name:
        project = projects.Project(Path(name))
        project.git("config", "--global", "safe.directory", "*")
        command = projects.BRINGUP
        if user == "nobody":
            (project.folder / "ids").write_text(ids)
            libraries = f"{Path(bringup.__file__).parent.parent}:{sysconfig.get_path('purelib')}"
            project.env |= {"HOME": name, "PATH": "/usr/bin:/bin:/usr/sbin", "PYTHONPATH": libraries}
            become = f"""
                chown -Rhf --from=0 {NOBODY}:{NOBODY} {name} || true  # the trash may be vanishing
                mount --bind {name}/ids /etc/subuid; mount --bind {name}/ids /etc/subgid
                exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"
                """
            python = f"python{sys.version_info.major}.{sys.version_info.minor}"
            command = ["unshare", "--mount", "sh", "-ec", become, "sh", python, "-m", "bringup"]
            if subprocess.run([*command, "--version"], env=project.env, cwd=name, capture_output=True).returncode:
                pytest.skip("nobody cannot run this Python and this checkout")
        try:
            yield project, command
        finally:
            project.close()
            subprocess.run([*command, "image", "remove", LABEL], env=project.env, cwd=name, capture_output=True)


def require(user):
    if user == "nobody" and (os.geteuid() != 0 or not shutil.which("newuidmap")):
        pytest.skip("needs root and newuidmap")
    try:
        subordinate_ids()
    except BringupError as error:
        pytest.skip(error.cause)


@pytest.fixture(scope="session", params=["nobody", "this-user"])
def added_image(request, root_tar):
    """The user, and the `images` folder of a home in which that user has added the image."""
    require(request.param)
    with project_of(request.param) as (project, command):
        words = [*command, "image", "add", LABEL, "--from", root_tar, "--bare"]
        done = subprocess.run(words, env=project.env, cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        yield request.param, project.home / "images"


@pytest.fixture
def on_image(added_image, root_tar, monkeypatch):
    """A project whose home has the image."""
    user, images = added_image
    with project_of(user) as (project, command):
        monkeypatch.setattr(projects, "BRINGUP", command)
        if os.geteuid() == 0:  # which is quicker than adding it again
            project.home.mkdir(exist_ok=True)
            subprocess.run(["cp", "-al", images, project.home], check=True)
            for lock in project.home.glob("images/*.lock"):
                lock.unlink()
        else:
            assert project.bringup("image", "add", LABEL, "--from", str(root_tar), "--bare").code == 0
        yield project


@pytest.fixture
def nobodys(monkeypatch):
    """A project of the user nobody, with no image."""
    require("nobody")
    with project_of("nobody") as (project, command):
        monkeypatch.setattr(projects, "BRINGUP", command)
        yield project


def run_steps(project, steps, *arguments, label=LABEL, **env):
    """Runs one job in the sandbox. Its steps have `say`."""
    lines = ["env: {BASH_FUNC_say%%: '() { echo said: \"$@\"; }'}", f"runs-on: {label}", "steps:"]
    indent = min(len(line) - len(line.lstrip()) for line in steps.splitlines() if line.strip())
    lines += [f"  {line[indent:]}" for line in steps.splitlines()]
    project.jobs("main:\n" + "".join(f"  {line}\n" for line in lines))
    return project.run("--isolation", "auto", *arguments, **env)


def write_apt_repository(path):
    """Writes the packages outer and inner, of which the first depends on the second."""
    path.mkdir(parents=True)
    index = []
    for name, more in ("inner", ""), ("outer", "Depends: test-inner\n"):
        control = f"Package: test-{name}\nVersion: 1\nArchitecture: all\nMaintainer: Test\n{more}Description: test\n"
        (path / name / "DEBIAN").mkdir(parents=True)
        (path / name / "DEBIAN/control").write_text(control)
        (path / name / "usr/share").mkdir(parents=True)
        (path / name / f"usr/share/test-{name}").write_text(f"{name} is installed\n")
        subprocess.run(["dpkg-deb", "--root-owner-group", "-Znone", "-b", path / name], check=True, capture_output=True)
        shutil.rmtree(path / name)
        data = (path / f"{name}.deb").read_bytes()
        index.append(f"{control}Filename: ./{name}.deb\nSize: {len(data)}\nSHA256: {sha256(data).hexdigest()}\n")
    (path / "Packages").write_text("\n".join(index))
