# ruff: noqa: F811
"""`bringup image add` explains a bad source and leaves nothing behind, for root and for an ordinary user."""

import gzip
import os
import random
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import threading
from pathlib import Path

import pytest
from container_images import lay_out_image
from project import BRINGUP, Outcome
from registries import (
    OTHER_ARCHITECTURE,
    build_image,
    build_index,
    digest_of,
    file,
    folder,
    free_port,
    layer,
    oci_layout,
    registry,  # noqa: F401
    symlink,
)
from sandboxes import as_root, needs_sandbox
from unpacking import require_subordinate_ids

import bringup
from bringup.system.removal import remove_tree

require_subordinate_ids()
pytestmark = needs_sandbox

NOBODY = 65534
# This comes first in each image, so that there are files of other users to remove after the failure.
BASE = layer({"secret": folder(0o500, uid=7), "secret/key": file("x", uid=7, mode=0)})
NOISE = layer({"noise": random.Random(0).randbytes(3 * 2**20)})


class Host:
    """A home, and a user who runs bringup with it."""

    def __init__(self, path, is_nobody):
        self.path = path
        self.home = path / "home"
        self.env = {"BRINGUP_HOME": str(self.home), "HOME": str(path), "XDG_RUNTIME_DIR": str(path)}
        self.env["PATH"] = os.environ["PATH"]
        self.prefix, self.bringup = [], BRINGUP
        if is_nobody:  # who has subordinate ids only in a mount namespace of the test's own
            (path / "ids").write_text("nobody:700000:65536\n")
            os.chown(path, NOBODY, NOBODY)
            mounts = f'mount --bind {path}/ids /etc/subuid; mount --bind {path}/ids /etc/subgid; exec "$@"'
            self.prefix = ["unshare", "--mount", "sh", "-ec", mounts, "sh"]
            self.prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            self.bringup = ["python3", "-m", "bringup"]
            libraries = f"{Path(bringup.__file__).parent.parent}:{sysconfig.get_path('purelib')}"
            self.env |= {"PATH": "/usr/bin:/bin:/usr/sbin", "PYTHONPATH": libraries}

    def run(self, *command):
        return Outcome(subprocess.run(command, cwd=self.path, env=self.env, capture_output=True, timeout=120))

    def add_command(self, source):
        return [*self.prefix, *self.bringup, "image", "add", "lab", "--bare", "--from", source]

    def images(self):
        return self.run(*self.prefix, *self.bringup, "image", "list", "--json").json

    def assert_refused(self, source, message):
        outcome = self.run(*self.add_command(source))
        assert outcome.code == 2, outcome
        assert message in outcome.stderr
        assert not list(self.home.glob("images/*"))

    def write(self, data):
        (self.path / "image.tar").write_bytes(data)
        return "image.tar"


@pytest.fixture(params=["this user", pytest.param("nobody", marks=as_root)])
def host(request):
    path = Path(tempfile.mkdtemp())  # nobody cannot reach tmp_path
    host = Host(path, request.param == "nobody")
    try:
        if host.prefix and not shutil.which("newuidmap"):
            pytest.skip("needs newuidmap")
        if host.prefix and host.run(*host.prefix, "python3", "-c", "import bringup, zstandard").code:
            pytest.skip("the user nobody cannot run bringup")
        yield host
    finally:
        remove_tree(str(path))


def test_a_wrong_digest(host, registry):
    image = build_image([BASE, layer({"name": str(host.path)})])
    name = registry.push("damaged:1", image)
    registry.replace_blob(image.layers[1], image.layers[1][::-1])
    host.assert_refused(name, f"layer 2 of {name} has the wrong digest")
    assert host.images() == []


def test_another_processor(host, registry):
    image = build_image([BASE], architecture=OTHER_ARCHITECTURE)
    index = build_index({f"linux/{OTHER_ARCHITECTURE}": image})
    host.assert_refused(registry.push("other:1", index), "is for another processor")
    root_tar = layer({"bin/sh": b"\x7fELF\x02\x02\x01" + bytes(9) + b"\0\x02\0\x16"})
    host.assert_refused(host.write(root_tar), "is for another processor")


def test_a_layer_that_writes_outside_its_root(host, registry):
    escape = layer({"link": symlink(str(host.path)), "link/escaped": "x"})
    host.assert_refused(registry.push("escape:1", build_image([BASE, escape])), "writes outside its root")
    host.assert_refused(host.write(layer({"../../../../escaped": "x"})), "writes outside its root")
    assert not list(host.path.rglob("escaped"))


def test_a_cut_download(host, registry):
    image = build_image([BASE, NOISE])
    registry.push("cut:1", image)

    def cut(request, response):
        if is_cut := request.path.endswith(digest_of(image.layers[1])):
            request.answer(response.status_code, response.content[:10], dict(response.headers))
        return is_cut

    with registry.proxy(cut) as proxy:
        host.assert_refused(f"{proxy}/cut:1", "the download of layer 2")


def test_sources_that_are_missing_or_truncated(host, registry):
    host.assert_refused(f"{registry.host}/absent:1", "was not found")
    host.assert_refused(f"127.0.0.1:{free_port()}/base", "--from FILE")
    host.assert_refused("absent.tar.gz", "no such file")
    host.assert_refused(host.write(NOISE[: 2**20]), "is truncated")


@as_root
@pytest.mark.parametrize("stage", ["download", "extraction", "decompression of an archive", "inodes"])
def test_a_full_disk(host, registry, stage):
    zeros = layer({"zeros": bytes(3 * 2**20)})
    if stage == "download":
        source = registry.push("large:1", build_image([BASE, NOISE]))
    elif stage == "extraction":
        source = registry.push("large:2", build_image([BASE, zeros]))
    elif stage == "inodes":
        source = host.write(layer({f"usr/{number}": "" for number in range(1000)}))
    else:
        source = host.write(gzip.compress(layer(oci_layout(build_image([BASE, zeros], compress=bytes)))))
    script = """
        mkdir home; mount -t tmpfs -o size=2m,nr_inodes=500,uid=$(stat -c %u .) tmpfs home
        "$@"; echo "$?"; ls -A home/images
        """
    outcome = host.run("unshare", "--mount", "sh", "-c", script, "sh", *host.add_command(source))
    assert outcome.stdout == "2\n", outcome
    assert "the disk is too full" in outcome.stderr
    assert "bringup gc" in outcome.stderr


def test_an_interrupted_download(host, registry):
    image = build_image([BASE, NOISE])
    registry.push("stalled:1", image)
    is_stalled, finished = threading.Event(), threading.Event()

    def stall(request, response):
        if not request.path.endswith(digest_of(image.layers[1])):
            return False
        is_stalled.set()
        return finished.wait(120)

    with registry.proxy(stall) as proxy:
        command = host.add_command(f"{proxy}/stalled:1")
        with subprocess.Popen(command, cwd=host.path, env=host.env, stderr=subprocess.PIPE, text=True) as process:
            assert is_stalled.wait(60)
            process.send_signal(signal.SIGTERM)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finished.set()
    assert process.returncode == 130
    assert not list(host.home.glob("images/*"))


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
def test_a_failure_keeps_the_image_that_the_label_had(host, registry, tmp_path):
    lay_out_image(tmp_path)
    root_tar = subprocess.check_output(["tar", "--owner=0", "--group=0", "-C", tmp_path, "-c", "."])
    name = registry.push("busybox:1", build_image([BASE, root_tar]))
    assert (outcome := host.run(*host.add_command(name))).code == 0, outcome
    before = sorted(host.home.glob("images/*"))
    assert host.run(*host.add_command(host.write(NOISE[: 2**20]))).code == 2
    assert [(image["label"], image["source"]) for image in host.images()] == [("lab", name)]
    assert sorted(host.home.glob("images/*")) == before
