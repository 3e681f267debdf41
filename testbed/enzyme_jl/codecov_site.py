"""Stands in for Codecov. What the action downloads and verifies is a script that starts the real CLI, from PyPI."""

import base64
import hashlib
import json
import shlex
import subprocess
import sys
import zlib

from testbed.harness.signing import throw_away_key

TOKEN = "stand-in-codecov-token"
CLI, INGEST = "https://cli.codecov.io", "https://ingest.codecov.io"


def serve_codecov(bed):
    program = bed.tools.kept("codecov-cli", install) / "bin/codecovcli"
    # In its test environment the CLI sends no telemetry.
    script = f'#!/bin/sh\nCODECOV_ENV=test exec {shlex.quote(str(program))} "$@"\n'.encode()
    checksum = f"{hashlib.sha256(script).hexdigest()}  codecov\n".encode()
    with throw_away_key() as gpg:
        bed.web.serve("https://keybase.io/codecovsecurity/pgp_keys.asc", gpg("--export"))
        bed.web.serve(f"{CLI}/latest/linux/codecov.SHA256SUM.sig", gpg("--detach-sign", text=checksum))
    bed.web.serve(f"{CLI}/latest/linux/codecov.SHA256SUM", checksum)
    bed.web.serve(f"{CLI}/latest/linux/codecov", script)
    bed.web.serve(f"{CLI}/api/linux/latest", b'{"version": "stand-in"}')
    bed.web.serve(f"{INGEST}/upload", json.dumps({"raw_upload_location": f"{INGEST}/storage"}).encode())
    bed.web.serve(f"{INGEST}/storage", b"")


def install(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "codecov-cli==11.3.1"], check=True, capture_output=True)


def announced(bed):
    """The commit and the credentials of each upload."""
    posts = (request for request in bed.web.requests if request.url.startswith(f"{INGEST}/upload/"))
    return [(json.loads(post.body)["commitid"], post.headers["Authorization"]) for post in posts]


def reports(bed):
    """The text of each uploaded lcov.info."""
    uploads = (json.loads(request.body) for request in bed.web.requests if request.url == f"{INGEST}/storage")
    files = (file for upload in uploads for file in upload["coverage_files"] if file["filename"].endswith("lcov.info"))
    return [zlib.decompress(base64.b64decode(file["data"])).decode() for file in files]
