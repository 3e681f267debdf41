"""`container` and `services` in a job of GitHub's runner, with podman behind Docker's command."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from container_images import lay_out_image
from project import eventually
from registries import build_image, free_port, registry  # noqa: F401
from sandboxes import as_root, needs_sandbox

pytestmark = [pytest.mark.github_runner, needs_sandbox, as_root]


@pytest.fixture
def engine(stress, request):
    """The command of a podman with a store of its own, the socket of its service, and an image that it can pull."""
    if not stress:
        pytest.skip("needs --stress")
    if not all(map(shutil.which, ["podman", "docker", "busybox"])):
        pytest.skip("needs podman, busybox and Docker's command")
    own_registry = request.getfixturevalue("registry")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # a socket's path is short
        lay_out_image(root := Path(name, "image"))
        (root / "bin/bash").unlink()
        (root / "bin/web").write_text("#!/bin/sh\nexec httpd -f -h /www\n")
        (root / "bin/web").chmod(0o755)
        tar = subprocess.check_output(["tar", "-C", root, "-c", "."])
        image = own_registry.push("public/box:1", build_image([tar], env=["PATH=/bin"]))
        Path(name, "registries.conf").write_text(f'[[registry]]\nlocation = "{own_registry.host}"\ninsecure = true\n')
        env = os.environ | {"CONTAINERS_REGISTRIES_CONF": f"{name}/registries.conf", "no_proxy": "127.0.0.1"}
        # podman's own defaults may be above this machine's hard limits.
        Path(name, "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=999:999", "nproc=999:999"]\n'
        )
        env["CONTAINERS_CONF"] = f"{name}/containers.conf"
        podman = ["podman", "--storage-driver=vfs", f"--root={name}/root", f"--runroot={name}/run"]
        podman += [f"--tmpdir={name}/tmp", f"--network-config-dir={name}/networks"]
        socket = Path(name, "podman.sock")
        with subprocess.Popen([*podman, "system", "service", "--time=0", f"unix://{socket}"], env=env) as service:
            try:
                eventually(socket.exists)
                yield podman, socket, image
            finally:
                service.terminate()
                subprocess.run([*podman, "rm", "--all", "--force", "--time=0"], capture_output=True)


def test_containers_run_and_are_removed_after_a_kill(engine, runner, github_service, project):
    podman, socket, image = engine
    runner.configure(shared=[socket])
    runner.start()
    web = {"image": image, "options": "--entrypoint web", "ports": [f"127.0.0.1:{(port := free_port())}:80"]}
    script = "test -e /www/index.html; echo $GITHUB_WORKSPACE > from-the-container; exit 1"
    job = github_service.queue({"container": image, "steps": [{"name": "Inside", "run": script}]})
    steps = runner.finish(job)["jobs"][0]["steps"]
    assert [(step["name"], step["outcome"]) for step in steps] == [
        ("Initialize containers", "success"),
        ("Inside", "failure"),
        ("Stop containers", "success"),
    ], job.log
    assert project.bringup("shell", "1", "--", "cat", "from-the-container").stdout == "/__w/compiler/compiler\n"

    script = f"curl -s --retry 5 --retry-all-errors http://127.0.0.1:{port} > $SCRATCH/got"
    job = github_service.queue({"services": {"web": web}, "steps": [{"run": f"{script}; sleep 600"}]})
    assert project.await_file("got") == "served"
    runner.process.kill()
    runner.process.wait()
    eventually(lambda: not list(project.home.glob("github-runner/containers-1/*")))
    assert not subprocess.check_output([*podman, "ps", "--all", "--quiet"])
    assert b"github_network" not in subprocess.check_output([*podman, "network", "ls"])
