"""Stands in for Bazel's signed apt repository. Its package holds conda-forge's Bazel 5.4.1, numbered as 5.1.1."""

import hashlib
import re
import shutil
import subprocess

from testbed.harness.signing import throw_away_key

APT = "https://storage.googleapis.com/bazel-apt"
CONTROL = """\
Package: bazel
Version: 5.1.1
Architecture: amd64
Maintainer: Test Bed <testbed@example.com>
Depends: g++, openjdk-11-jdk-headless
Description: stand-in that holds Bazel 5.4.1
"""


def serve_bazel(bed):
    prefix = bed.tools.conda("bazel", "bazel=5.4.1")
    package = bed.tools.kept("bazel-deb", lambda folder: pack(prefix, folder)) / "bazel.deb"
    index_path, content = "jdk1.8/binary-amd64/Packages", package.read_bytes()
    index = f"{CONTROL}Filename: pool/bazel.deb\nSize: {len(content)}\nSHA256: {sha256(content)}\n".encode()
    release = "Suite: stable\nComponents: jdk1.8\nArchitectures: amd64\nDate: Mon, 11 Apr 2022 00:00:00 UTC\n"
    release += f"SHA256:\n {sha256(index)} {len(index)} {index_path}\n"
    with throw_away_key() as gpg:
        bed.web.serve("https://bazel.build/bazel-release.pub.gpg", gpg("--export"))
        bed.web.serve(f"{APT}/dists/stable/InRelease", gpg("--clearsign", text=release.encode()))
    bed.web.serve(f"{APT}/dists/stable/{index_path}", index)
    bed.web.serve(f"{APT}/pool/bazel.deb", package)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def pack(prefix, folder):
    root, program = folder / "root", prefix / "bin/bazel-real"
    for part in "DEBIAN", "etc/ld.so.conf.d", "usr/bin", "usr/lib/bazel":
        (root / part).mkdir(parents=True)
    shutil.copy(program, root / "usr/bin/bazel")
    # The programs that Bazel unpacks need these libraries too, so the loader must know their folder.
    needed = subprocess.check_output(["ldd", program], text=True)
    for library in re.findall(rf"=> ({re.escape(str(prefix))}/.+) \(0x", needed):
        shutil.copy(library, root / "usr/lib/bazel")
    (root / "etc/ld.so.conf.d/bazel.conf").write_text("/usr/lib/bazel\n")
    (root / "DEBIAN/triggers").write_text("activate-noawait ldconfig\n")
    (root / "DEBIAN/control").write_text(CONTROL)
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, folder / "bazel.deb"], check=True, capture_output=True)
    shutil.rmtree(root)
