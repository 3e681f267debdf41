"""The files that bringup makes for a job have GitHub's modes, whatever the user's umask is."""

import os

import pytest


@pytest.fixture(autouse=True)
def strict_umask():
    usual = os.umask(0o077)
    yield
    os.umask(usual)


def test_checkouts_downloads_scripts_and_edits_ignore_the_umask(project):
    project.write({"bin/tool": "", "data": ""})
    (project.root / "bin/tool").chmod(0o700)
    project.steps("""
        - uses: actions/checkout@v4
        - {uses: actions/upload-artifact@v4, with: {path: bin}}
        - {uses: actions/download-artifact@v4, with: {name: artifact, path: in}}
        - run: |
            echo said: $(stat -c %a bin bin/tool data in in/tool "$0")
            echo said: $(stat -c %a new new/file 2> /dev/null); test -e new
        """)
    assert project.run().said[0] == "755 755 644 755 644 644"
    project.write({"bin/tool": "edited", "data": "edited", "new/file": ""})
    assert project.bringup("resume", "--plain").said == ["755 755 644 755 644 644", "755 644"]
