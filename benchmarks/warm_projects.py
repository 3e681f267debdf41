"""The real projects of the warm benchmarks. Their code comes from Debian 12's source packages."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness import Bench, need

from testbed.harness.tools import DEBIAN_MIRROR
from testbed.harness.user import CHECKOUT

_LEVELDB_TESTS = " ".join(f"{name}_test" for name in ("coding", "dbformat", "filter_block", "log", "write_batch"))
# As on GitHub's machines, apt does not index the manual pages, of which this one may have any number.
_APT_INSTALL = "sudo rm -f /var/lib/man-db/auto-update && sudo apt-get update && sudo apt-get install -y"
_WITHOUT_BENCHMARKS = "--test_tag_filters=-benchmark --build_tests_only"
# Debian's packages stand in for what Bazel would download.
_ABSEIL_REPOSITORIES = """
local_repository(name = "com_google_googletest", path = "third_party/googletest")
local_repository(name = "bazel_skylib", path = "/usr/share/bazel/tools/skylib")
local_repository(name = "platforms", path = "/usr/share/bazel/tools/platforms")
"""


class Project(NamedTuple):
    name: str
    package: str  # Debian's source package
    source: str  # the file to edit
    set_up: Mapping[str, str]  # the scripts of the steps before the build, by their names
    build_and_test: Mapping[str, str]  # and of the rest


GOOGLETEST = Project(
    "GoogleTest",
    "googletest",
    "googletest/samples/sample2.cc",
    {
        "apt": f"{_APT_INSTALL} cmake ninja-build xsltproc",
        "pip": "python3 -m venv venv && venv/bin/pip install lit numpy pytest",
        "CMake": "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -Dgtest_build_samples=ON",
    },
    {"build": "ninja -C build", "test": "for test in build/googletest/sample*_unittest; do $test; done"},
)
LEVELDB = Project(
    "LevelDB",
    "leveldb",
    "db/write_batch.cc",
    {
        "apt": f"{_APT_INSTALL} libbenchmark-dev libgmock-dev libsnappy-dev",
        "CMake": "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_STANDARD=17",
    },
    {"build": "cmake --build build", "test": f"for test in {_LEVELDB_TESTS}; do build/$test; done"},
)
ABSEIL = Project(
    "Abseil with Bazel",
    "abseil",
    "absl/status/statusor.cc",
    {"apt": f"{_APT_INSTALL} bazel-bootstrap bazel-platforms bazel-skylib"},
    {"Bazel": f"bazel test --compilation_mode=opt {_WITHOUT_BENCHMARKS} //absl/status/... //absl/types/..."},
)


def unpack(bench: Bench, project: Project) -> None:
    """Commit the project's code to the bench's repository."""
    _download_source(bench, project.package, bench.project)
    if project == ABSEIL:
        _do_without_downloads(bench)
    bench.commit(bench.project, {})


def _download_source(bench: Bench, package: str, target: Path) -> None:
    """Unpack a source package. apt gets lists of its own, so the machine's stay."""
    apt = bench.folder / "apt"
    (apt / "lists").mkdir(parents=True, exist_ok=True)
    (apt / "sources.list").write_text(f"deb-src {DEBIAN_MIRROR} bookworm main\n")
    sources = f"-o Dir::Etc::SourceList={apt}/sources.list -o Dir::Etc::SourceParts=/dev/null"
    state = f"-o Dir::State::Lists={apt}/lists -o Dir::Cache={apt} -o APT::Sandbox::User=root"
    apt_get = f"{need('apt-get')} -qq {sources} {state}"
    bench.shell(f"({apt_get} update; {apt_get} source {package}) > /dev/null", apt)
    (code,) = apt.glob(f"{package}-*/")
    shutil.copytree(code, target, ignore=shutil.ignore_patterns(".git*", ".pc", "debian"), dirs_exist_ok=True)


def _do_without_downloads(bench: Bench) -> None:
    """Give Abseil local repositories, and the test bed's stand-ins for what Bazel itself would download."""
    stand_ins = CHECKOUT / "testbed/ipu_xla/repository"
    bench.shell(f"cp -r {stand_ins}/third_party .; grep -v ^poplar {stand_ins}/WORKSPACE > WORKSPACE")
    _download_source(bench, "googletest", bench.project / "third_party/googletest")
    with (bench.project / "WORKSPACE").open("a") as workspace:
        workspace.write(_ABSEIL_REPOSITORIES)


def steps(project: Project) -> list[str]:
    scripts = {**project.set_up, **project.build_and_test}
    return ["uses: actions/checkout@v4", *(json.dumps({"name": name, "run": run}) for name, run in scripts.items())]


def edit_script(project: Project) -> str:
    """Return a script that adds a function, which no earlier edit has added, to the project's source."""
    return f'echo "int added_$(date +%s%N)(int x) {{ return x + 1; }}" >> {project.source}'
