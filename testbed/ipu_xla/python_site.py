"""Stands in for actions/python-versions, from which setup-python installs, with conda-forge's build."""

import json
import subprocess

VERSION = "3.8.20"
API = "https://api.github.com/repos/actions/python-versions/git"
ARCHIVE = f"https://github.com/actions/python-versions/releases/download/{VERSION}/python.tar.gz"
SETUP = f"""\
set -eu
tool="$RUNNER_TOOL_CACHE/Python/{VERSION}/x64"
mkdir -p "$tool"
cp -R bin lib "$tool"
touch "$tool.complete"
"""


def serve_python(bed):
    prefix = bed.tools.conda("python", f"python={VERSION}", "pip")

    def pack(folder):
        (folder / "setup.sh").write_text(SETUP)
        command = "tar", "--create", "--use-compress-program=gzip -1", "--file=python.tar.gz", "setup.sh"
        subprocess.run([*command, "--directory", prefix, "bin", "lib"], cwd=folder, check=True)

    tree = {"tree": [{"path": "versions-manifest.json", "url": f"{API}/blobs/manifest"}]}
    file = {"filename": "python.tar.gz", "arch": "x64", "platform": "linux", "download_url": ARCHIVE}
    manifest = [{"version": VERSION, "stable": True, "files": [file]}]
    bed.web.serve(f"{API}/trees/main", json.dumps(tree).encode())
    bed.web.serve(f"{API}/blobs/manifest", json.dumps(manifest).encode())
    bed.web.serve(ARCHIVE, bed.tools.kept("python-archive", pack) / "python.tar.gz")
