"""What an image adds to a job and to a step, and how much memory it takes to add one. An ordinary user does both."""

import gzip
import os
import re
import shutil
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

from harness import Bench, Figure, Sample, need

from bringup.system.removal import remove_tree
from testbed.harness.tools import Tools
from testbed.harness.user import OrdinaryUser
from tests.support.registries import Registry, build_image

LABEL = "ubuntu-22.04"
CONTAINER = "localhost/bench"
EMPTY_FILES = 200_000  # with no blocks, which some disks take minutes to free
LARGE_FILE_BYTES = 400 * 2**20
WRITE_IN_HOME = "run: mkdir -p ~/.cache/tool; echo 1 > ~/.cache/tool/file"
WRITE_WITH_SUDO = "{shell: bash, run: TIMEFORMAT='sudo took %R'; time sudo install -D /dev/null /usr/share/tool/file}"


def image(bench: Bench) -> list[Figure]:
    need("podman")
    root = _debian_root(bench)
    jobs = {"one": ["run: 'true'"], "many": ["run: 'true'"] * 101, "home": [WRITE_IN_HOME], "sudo": [WRITE_WITH_SUDO]}
    for name, steps in jobs.items():
        bench.workflow(steps, name=f"{name}-host.yml")
        bench.workflow(steps, name=f"{name}-image.yml", label=LABEL)
        bench.workflow(steps, f"container: {CONTAINER}", f"{name}-podman.yml")
    bench.home.mkdir()
    # An ordinary user may lack /dev/net/tun, and the host's network needs none.
    (bench.home / "config.toml").write_text('[containers]\nengine = "podman"\npull = "never"\nnetwork = "host"\n')

    with _ordinary_user(bench) as user, _podman_image(bench, user, root):
        bench.command(*_bringup(user), "image", "add", LABEL, "--from", root, "--bare")()

        def run(workflow: str, isolation: str = "sandbox"):
            arguments = "run", f".github/workflows/{workflow}.yml", "--isolation", isolation
            return _without_sudo_time(bench, bench.command(*_bringup(user), *arguments))

        def race(job: str, host_job: str, rounds: int) -> dict[str, float]:
            contenders = {
                "none": run(f"{host_job}-host", "none"),
                "the sandbox": run(f"{host_job}-host"),
                "image": run(f"{job}-image"),
                "podman": run(f"{job}-podman"),
            }
            return _added_milliseconds(bench.race(contenders, rounds))

        one, many = race("one", "one", 30), race("many", "many", 3)
        # The host has no sudo for this user, so there the job does nothing.
        home, sudo = race("home", "home", 20), race("sudo", "one", 20)
    per_step = {name: (many[name] - one[name]) / 100 for name in one}
    return [
        _figure("an image adds to a job", one, 50),
        _figure("an image adds to a job that writes in its home", home, 50),
        _figure("an image adds to a job that writes with sudo", sudo, 50),
        _figure("an image adds to a step", per_step, 2),
    ]


def image_add(bench: Bench) -> list[Figure]:
    need("docker-registry")
    root, large = _debian_root(bench), bench.folder / "large.tar"
    shutil.copy(root, large)
    _append_many_files(large)
    (bench.folder / "registry").mkdir()
    with _ordinary_user(bench) as user, Registry(bench.folder / "registry").running() as registry:
        pushed = registry.push("bench/large:1", build_image([large.read_bytes()], compress=_quick_gzip))
        what = f"memory to add {large.stat().st_size / 1e9:.1f} GB in {EMPTY_FILES:,} files"
        return [
            _measure_add(bench, user, f"{what} from a tar", large, "--bare"),
            _measure_add(bench, user, f"{what} from a registry", pushed, "--bare"),
        ]


def image_packages(bench: Bench) -> list[Figure]:
    root = _debian_root(bench)
    with _ordinary_user(bench) as user:
        return [_measure_add(bench, user, "memory to add an image and install its packages", root)]


def _debian_root(bench: Bench) -> Path:
    if given := os.environ.get("IMAGE_TAR"):
        return Path(given).resolve()
    need("mmdebstrap")
    return Tools(bench.folder / "tools").debian_root("bookworm", ["sudo"])


@contextmanager
def _ordinary_user(bench: Bench) -> Iterator[OrdinaryUser]:
    need("newuidmap")
    user = OrdinaryUser(bench.folder, bench.folder / "venv")
    (bench.folder / "run").mkdir(mode=0o700)
    bench.env = {name: value for name, value in bench.env.items() if not name.startswith("XDG_")}
    bench.env |= user.env | {"XDG_RUNTIME_DIR": str(bench.folder / "run")}
    user.give(bench.folder)
    try:
        yield user
    finally:
        remove_tree(str(bench.home))  # it has files of subordinate ids


@contextmanager
def _podman_image(bench: Bench, user: OrdinaryUser, root: Path) -> Iterator[None]:
    def podman(*arguments: str | Path) -> None:
        bench.command(*user.prefix, "podman", *arguments)()

    # Without this, podman 4.3 copies the whole image for each container of an ordinary user.
    settings = Path(user.env["HOME"], ".config/containers/storage.conf")
    settings.parent.mkdir(parents=True)
    settings.write_text('[storage]\ndriver = "overlay"\n')
    user.give(user.env["HOME"])
    try:
        podman("import", f"--change=ENV PATH={user.env['PATH']}", root, CONTAINER)
        yield
    finally:
        podman("rmi", "--force", "--ignore", CONTAINER)
        podman("system", "migrate")  # which ends the process that holds its user namespace


def _bringup(user: OrdinaryUser) -> list[str | Path]:
    return [*user.prefix, user.python.with_name("bringup")]


def _without_sudo_time(bench: Bench, contender: Callable[[], Sample]) -> Callable[[], Sample]:
    """Take off the time that a job says its sudo command took, which is the job's own work."""

    def sample() -> Sample:
        seconds, peak_mb = contender()
        taken = re.findall(r"sudo took ([0-9.]+)", (bench.folder / "output").read_text())
        return Sample(seconds - sum(map(float, taken)), peak_mb)

    return sample


def _added_milliseconds(results: Mapping[str, Sample]) -> dict[str, float]:
    return {name: 1000 * (sample.seconds - results["none"].seconds) for name, sample in results.items()}


def _figure(what: str, added: Mapping[str, float], target: float) -> Figure:
    details = f"the sandbox alone adds {added['the sandbox']:.1f} ms, podman {added['podman']:.0f} ms"
    return Figure(what, added["image"], target, "ms", details)


def _append_many_files(path: Path) -> None:
    with tarfile.open(path, "a") as tar:

        def add(name: str, size: int) -> None:
            entry = tarfile.TarInfo(f"./opt/sdk/{name}")
            entry.size = size
            tar.addfile(entry, BytesIO(os.urandom(size)))

        add("libsdk.so", LARGE_FILE_BYTES)
        for number in range(EMPTY_FILES):
            add(f"include/part{number // 200}/header{number}.h", 0)


def _quick_gzip(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=1)


def _measure_add(bench: Bench, user: OrdinaryUser, what: str, source: str | Path, *flags: str) -> Figure:
    command = [*_bringup(user), "image", "add", LABEL, "--from", source, *flags]
    peak, upper_bound, started = 0.0, 0.0, time.perf_counter()
    with open(bench.folder / "output", "wb") as log:
        process = subprocess.Popen(
            command, cwd=bench.project, env=bench.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, _tree_mb(process.pid, "smaps_rollup", "Pss:"))
            upper_bound = max(upper_bound, _tree_mb(process.pid, "status", "VmHWM:"))
            time.sleep(0.02)
    seconds = time.perf_counter() - started
    if process.returncode:
        raise RuntimeError(f"bringup image add failed:\n{Path(log.name).read_text(errors='replace')[-2000:]}")
    bench.command(*_bringup(user), "image", "remove", LABEL)()
    return Figure(what, peak, 200, "MB", f"{seconds:.0f} s; at most {upper_bound:.0f} MB")


def _tree_mb(pid: int, file: str, field: str) -> float:
    """Add up a field of a file in /proc, over a process and its living descendants."""
    total = 0.0
    with suppress(OSError):  # it has just ended
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(field):
                total += int(line.split()[1]) * 1024 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_tree_mb(int(child), file, field) for child in children.read_text().split())
    return total


BENCHMARKS = [image, image_add, image_packages]
