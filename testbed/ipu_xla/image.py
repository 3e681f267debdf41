"""Stands in for Graphcore's image: Debian 11, which has the JDK and the Python that the workflow needs."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from testbed.harness.pipeline import NotRunError

ASKED_FOR = "docker.io/graphcore/pytorch:3.1.0-ubuntu-20.04"
STAND_IN = "localhost/bringup-testbed-poplar"
SDK = Path(__file__).with_name("poplar")


@contextmanager
def stand_in_image(bed):
    """The stand-in has the real image's name only while a scenario runs."""
    if not identify(STAND_IN):
        import_image(bed.tools.kept("bullseye", bootstrap))
    if identify(ASKED_FOR) not in ("", identify(STAND_IN)):
        raise NotRunError(f"its stand-in would replace this machine's {ASKED_FOR}")
    # apt reads none of the variables that name certificates.
    trust = f"--volume={bed.web.authority.bundle}:/etc/apt/testbed.crt:ro"
    sdk = f"--volume={SDK}:/opt/poplar:ro"
    bed.configure(f'[containers]\npull = "never"\nkeep = false\noptions = ["{trust}", "{sdk}"]')
    subprocess.run(["podman", "tag", STAND_IN, ASKED_FOR], check=True)
    try:
        yield
    finally:
        subprocess.run(["podman", "untag", STAND_IN, ASKED_FOR], check=True)


def identify(image):
    command = "podman", "image", "inspect", "--format={{.Id}}", image
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def bootstrap(root):
    packages = "--include=ca-certificates,g++,python3-pip"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bullseye", root], check=True, capture_output=True)
    shutil.rmtree(root / "var/cache/apt/archives")
    (root / "etc/apt/apt.conf.d/testbed").write_text('Acquire::https::CaInfo "/etc/apt/testbed.crt";\n')


def import_image(root):
    path = "--change=ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    with subprocess.Popen(["tar", "--create", "--directory", root, "."], stdout=subprocess.PIPE) as tar:
        subprocess.run(["podman", "import", path, "-", STAND_IN], stdin=tar.stdout, check=True, capture_output=True)
