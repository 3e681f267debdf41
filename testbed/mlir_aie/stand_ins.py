"""mlir-aie's repository, the release page with its wheel of MLIR, and a machine with two NPUs and AMD's tools."""

import shutil
import zipfile
from pathlib import Path

from testbed.harness.llvm import llvm_tools
from testbed.harness.web import Reply

HERE = Path(__file__).parent
RELEASES = "https://github.com/Xilinx/mlir-aie/releases"
MLIR_VERSION = "21.0.0+standin"  # as utils/clone-llvm.sh has it


def make_repository(bed):
    bed.repository("Xilinx/cmakeModules", HERE / "cmakeModules")
    repository = bed.repository("Xilinx/mlir-aie", HERE / "repository", workflow="buildAndTestRyzenAI.yml")
    repository.add_submodule("Xilinx/cmakeModules", "cmake/modulesXilinx")
    return repository


def make_machine(bed):
    shutil.copytree(HERE / "machine", bed.machine, dirs_exist_ok=True)
    prefix = bed.tools.conda("linker", "lld", "ccache")
    bed.add_programs(prefix / "bin/ld.lld", prefix / "bin/ccache")
    for number, label in enumerate(["amd8700g", "amd7940hs"]):
        node = f"/dev/accel/accel{number}"
        bed.add_node(node)
        bed.configure(f"""
            [[devices]]
            id = "npu{number}"
            kind = "stand-in"
            labels = ["{label}"]
            nodes = ["{node}"]
            health = "test -c {node}"
        """)


def publish_mlir(bed):
    """The wheel's tools start the real ones, which spares every job a download of 300 MB."""
    files = bed.folder / "mlir-wheel"
    shutil.copytree(HERE / "wheel", files)
    (files / "mlir/bin").mkdir()
    for name in "mlir-opt", "FileCheck":
        (files / "mlir/bin" / name).write_text(f'#!/bin/sh\nexec "{llvm_tools(bed.tools)[name]}" "$@"\n')
        (files / "mlir/bin" / name).chmod(0o755)
    wheel = make_wheel(bed.folder, "mlir", MLIR_VERSION, files)
    url = f"{RELEASES}/download/mlir-distro/{wheel.name}"
    page = Reply(f'<a href="{url}">{wheel.name}</a>'.encode(), headers={"Content-Type": "text/html"})
    bed.web.serve(url, wheel)
    bed.web.serve(f"{RELEASES}/expanded_assets/mlir-distro", page)


def slim_jupyter(bed):
    """Let `pip install jupyter` bring only the package that the workflow edits, and not a hundred others."""
    folder = bed.folder / "wheels"
    folder.mkdir()
    make_wheel(folder, "jupyter", "999+standin", metadata="Requires-Dist: jupyter-client\n")
    bed.env["PIP_FIND_LINKS"] = f"{folder} {bed.env.get('PIP_FIND_LINKS', '')}".strip()


def make_wheel(folder, name, version, files=None, metadata=""):
    path, about = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        for file in files.rglob("*") if files else ():
            wheel.write(file, file.relative_to(files))
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    return path
