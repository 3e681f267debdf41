"""The warm caches on an image and in a container, and the downloads of real package managers from a local server."""

import functools
import http.server
import os
import shutil
import threading
import zipfile
from hashlib import sha256

import pytest
from container_images import boxed, image  # noqa: F401
from images import run_steps, write_apt_repository
from sandboxes import needs_sandbox

from bringup.warm.programs import on_host

needs_ccache = pytest.mark.skipif(not on_host("ccache"), reason="needs ccache")

# The test images have no compiler, so this one copies its source.
COMPILER = """#!/bin/sh
for word; do case $previous,$word in -o,*) output=$word;; *.c) source=$word;; esac; previous=$word; done
[ "$word" != "-###" ] || printf "The commands are:\\n %s -cc1" "$0"
[ -z "$output" ] || cp "$source" "$output"
"""
# Debian's BusyBox has no cksum, so this prints lines of the same form.
CKSUM = '[ $# != 0 ] || md5sum; for f; do [ ! -e "$f" ] || echo $(md5sum < "$f" | tr -cd 0-9) 0 "$f"; done'
COMPILE = f"""
- run: |
    mkdir tools; printf '%s' '{COMPILER.replace(chr(10), chr(10) + "    ")}' > tools/cc; chmod +x tools/cc
    command -v cksum || {{ echo '{CKSUM}' > tools/cksum; chmod +x tools/cksum; }}
    echo "$PWD/tools" >> "$GITHUB_PATH"; echo code > a.c
- run: cc -c a.c -o a.o; say $(cat a.o)
"""


@pytest.fixture
def site(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            if self.path.endswith(".whl"):
                self.send_header("Cache-Control", "max-age=31536000, immutable")
            super().end_headers()

        def log_message(self, *_):
            if self.command == "GET" and self.path.endswith((".deb", ".whl")):
                server.downloads.append(os.path.basename(self.path))

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site"))
    server.downloads, server.folder, server.url = [], tmp_path / "site", f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def apt_install_step(site):
    return f"""- name: Install
          run: |
            echo "deb [trusted=yes] {site.url} ./" | sudo tee /etc/apt/sources.list
            sudo apt-get -o Acquire::http::Proxy=DIRECT update
            sudo apt-get -o Acquire::http::Proxy=DIRECT install -y test-outer"""


def counts(outcome):
    assert outcome.code == 0, outcome
    steps = outcome.json["jobs"][0]["steps"]
    return [(step["cache_hits"], step["cache_misses"]) for step in steps if step["cache_hits"] is not None]


@needs_ccache
def test_on_an_image_the_hosts_ccache_works_and_apt_downloads_once(on_image, site):
    write_apt_repository(site.folder)
    on_image.configure('[warm]\nnever_snapshot = ["Install"]')
    steps = f"""{COMPILE}
- name: Install
  run: |
    echo "deb [trusted=yes] {site.url} ./" | sudo tee /etc/apt/sources.list
    sudo apt-get -o Acquire::http::Proxy=DIRECT update && sudo apt -o Acquire::http::Proxy=DIRECT install test-outer
- run: say $(cat /usr/share/test-inner) $(ls /etc/*/*.conf.d | grep warm)
"""
    first, second = (run_steps(on_image, steps, "--warm") for _ in range(2))
    assert (counts(first), counts(second)) == ([(0, 1)], [(1, 0)])
    assert first.said == second.said == ["code", "inner is installed"]
    assert sorted(site.downloads) == ["inner.deb", "outer.deb"]


def test_a_package_that_is_rebuilt_with_the_same_version_and_size_is_downloaded_again(on_image, site):
    on_image.configure('[warm]\nnever_snapshot = ["Install"]')
    on_image.write({"seed.sh": "", "show.sh": "cat /var/cache/apt/archives/*.deb"})
    steps = f"""
        - uses: actions/checkout@v4
        - run: sh seed.sh
        {apt_install_step(site)}
        - run: say $(cat /usr/share/test-inner) $(sh show.sh)
        """
    write_apt_repository(site.folder)
    assert run_steps(on_image, steps, "--warm").said == ["inner is installed"]
    package, index = site.folder / "inner.deb", site.folder / "Packages"
    old = package.read_bytes()
    new = old.replace(b"is installed", b"was replaced")
    package.write_bytes(new)
    index.write_text(index.read_text().replace(sha256(old).hexdigest(), sha256(new).hexdigest()))
    # The restored package replaces the link to this file, and must not write through it.
    on_image.write({"seed.sh": "echo intact | sudo tee /var/cache/apt/archives/test-outer_1_all.deb"})
    assert run_steps(on_image, steps, "--warm").said == ["inner was replaced intact"]
    assert sorted(site.downloads) == ["inner.deb", "inner.deb", "outer.deb"]


def test_apt_needs_no_download_of_a_package_that_the_machine_has_cached(on_image, site):
    write_apt_repository(site.folder)
    (site.folder / "inner.deb").rename(on_image.root / "test-inner_1_all.deb")
    on_image.write({"seed.sh": "sudo cp *.deb /var/cache/apt/archives/"})
    on_image.configure('[warm]\nnever_snapshot = ["Install"]')
    steps = f"""
        - uses: actions/checkout@v4
        - run: sudo true
        - run: sh seed.sh
        {apt_install_step(site)}
        - run: say $(cat /usr/share/test-inner)
        """
    for _ in range(2):
        assert run_steps(on_image, steps, "--warm").said == ["inner is installed"]
    assert site.downloads == ["outer.deb"]


@needs_ccache
def test_in_a_container_the_hosts_ccache_works(boxed):  # noqa: F811
    boxed.in_box(f"{COMPILE}- run: cc -c a.c -o b.o; say $(cat b.o)\n")
    outcome = boxed.run("--warm")
    assert (counts(outcome), outcome.said) == ([(0, 1), (1, 0)], ["code", "code"])


@needs_sandbox
@pytest.mark.skipif(not shutil.which("pip"), reason="needs pip")
def test_pip_downloads_once_and_again_after_the_entry_is_damaged(project, site):
    site.folder.mkdir()
    with zipfile.ZipFile(site.folder / (name := "a-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        wheel.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    project.configure('[warm]\nnever_snapshot = ["Get"]')
    project.steps(f"- {{name: Get, run: 'pip download --no-index --trusted-host 127.0.0.1 {site.url}/{name}'}}")
    for downloads, damage in (1, False), (1, True), (2, False):
        assert project.run("--warm", "--isolation", "sandbox", no_proxy="127.0.0.1").code == 0
        assert len(site.downloads) == downloads
        (entry,) = project.home.glob("warm/*/downloads/*")
        if damage:
            entry.write_bytes(entry.read_bytes()[:-9])
