"""Stands in for Graphcore's image: Debian 11, which has the JDK and the Python that the workflow needs."""

import shutil
import subprocess
from pathlib import Path

ASKED_FOR = "graphcore/pytorch:3.1.0-ubuntu-20.04"
STAND_IN = "localhost/bringup-testbed-poplar"
SDK = Path(__file__).with_name("poplar")


def use_stand_in_image(bed):
    if subprocess.run(["podman", "image", "exists", STAND_IN]).returncode:
        import_image(bed.tools.kept("bullseye", bootstrap))
    # apt reads none of the variables that name certificates.
    trust = f"--volume={bed.web.authority.bundle}:/etc/apt/testbed.crt:ro"
    bed.configure(f"""
        [containers]
        pull = "never"
        keep = false
        options = ["{trust}", "--volume={SDK}:/opt/poplar:ro"]
        images."{ASKED_FOR}" = "{STAND_IN}"
    """)


def bootstrap(root):
    packages = "--include=ca-certificates,g++,python3-pip"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bullseye", root], check=True, capture_output=True)
    shutil.rmtree(root / "var/cache/apt/archives")
    (root / "etc/apt/apt.conf.d/testbed").write_text('Acquire::https::CaInfo "/etc/apt/testbed.crt";\n')


def import_image(root):
    path = "--change=ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    with subprocess.Popen(["tar", "--create", "--directory", root, "."], stdout=subprocess.PIPE) as tar:
        subprocess.run(["podman", "import", path, "-", STAND_IN], stdin=tar.stdout, check=True, capture_output=True)
