"""LLVM's own test tools, prebuilt, since building them takes hours."""

from testbed.harness.tools import Tools


def llvm_tools(tools: Tools):
    prefix = tools.conda("llvm", "mlir=21", "llvm-tools=21", "lit")
    return {
        "mlir-opt": prefix / "bin/mlir-opt",
        "FileCheck": prefix / "libexec/llvm/FileCheck",
        "lit": prefix / "bin/lit",
    }
