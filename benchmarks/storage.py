"""The cache beside the real actions/cache under act, and a mirror's checkout beside a clone."""

import os
import random
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import Bench, Figure, Unavailable, ratio, source_files


def _build_tree(root: Path, files: int, total_bytes: int) -> None:
    """Slices of real machine code, so that it compresses as object files do, in sizes that vary as theirs do."""
    seeded = random.Random(1)
    libraries = sorted(
        path for path in Path(sys.base_prefix, "lib").rglob("*.so*") if path.is_file() and not path.is_symlink()
    )
    code = bytearray()
    for library in libraries:
        code += library.read_bytes() if len(code) < 2**28 else b""
    weights = [seeded.lognormvariate(0, 1.3) for _ in range(files)]
    scale = total_bytes / sum(weights)
    for number, weight in enumerate(weights):
        size = min(int(weight * scale), len(code))
        start = seeded.randrange(len(code) - size + 1)
        (folder := root / f"lib{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"unit{number}.o").write_bytes(code[start : start + size])


def cache(bench: Bench) -> list[Figure]:
    if not (action := os.environ.get("CACHE_ACTION")):
        raise Unavailable("CACHE_ACTION does not name a checkout of actions/cache")
    tree = bench.folder / "tree"
    with ProcessPoolExecutor(1) as elsewhere:  # a child's peak memory starts from its parent's
        elsewhere.submit(_build_tree, tree, 20_000, 2 * 10**9).result()
    for part in "dist", "save", "restore":
        shutil.copytree(Path(action, part), bench.project / "cache" / part)

    def steps(prefix: str, suffix: str) -> list[str]:
        save, restore = (
            f"{{uses: {prefix}/{name}{suffix}, with: {{path: build, key: k}}}}" for name in ("save", "restore")
        )
        check = "run: test -s build/lib199/unit19999.o"
        return ["uses: actions/checkout@v4", f"run: cp -al {tree} build", save, "run: rm -rf build", restore, check]

    own = bench.bringup(bench.workflow(steps("actions/cache", "@v4"), name="own.yml"))
    peer = bench.act(
        bench.workflow(steps("./cache", ""), name="peer.yml"), "--cache-server-path", f"{bench.folder}/served"
    )
    afresh = f'rm -rf "$BRINGUP_HOME" {bench.folder}/served; cat {tree}/*/* > /dev/null'
    results = bench.race({"bringup": bench.after(afresh, own), "act": bench.after(afresh, peer)}, 2)
    return [
        ratio("save and restore 2 GB in 20,000 files", results, 0.5),
        Figure("memory while doing so", results["bringup"].peak_mb, 300, "MB", ""),
    ]


def mirror(bench: Bench) -> list[Figure]:
    remote = bench.folder / "github/llvm/llvm-project"
    bench.commit(remote, source_files(50_000))
    bench.shell(f"git repack -adq; rm -rf lib*; ln -s {remote} {remote}.git", remote)
    workflow = bench.workflow(["{uses: actions/checkout@v4, with: {repository: llvm/llvm-project, path: llvm}}"])
    clone = bench.command("git", "clone", "-q", "--depth", "1", f"file://{remote}", "../copy")
    results = bench.race({"bringup": bench.bringup(workflow), "git clone": bench.after("rm -rf ../copy", clone)}, 5)
    return [ratio("repeated checkout of another repository, 50,000 files", results, 0.7)]


BENCHMARKS = [cache, mirror]
