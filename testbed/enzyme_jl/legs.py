"""The names of the 27 legs for a push, worked out by hand from GitHub's rules for matrices."""

VERSIONS = "1.10", "1.11", "nightly"


def main_leg(version, build="packaged", *, os="ubuntu-24.04", arch="default", assertions="false", llvm_args=""):
    return f"Julia {version} - {os} - {arch} - {build} libEnzyme - assertions={assertions} llvm_args={llvm_args} - push"


def library_leg(library, version):
    return f"{library} - Julia {version} - ubuntu-latest - default - packaged libEnzyme - push"


LINUX = [
    *(main_leg(version, build) for version in VERSIONS for build in ("local", "packaged")),
    main_leg("1.10", arch="x86"),
    *(main_leg(version, assertions="true") for version in ("1.10", "1.11", "1.12")),
    main_leg("1.10", assertions="true", llvm_args="--opaque-pointers"),
    main_leg("1.11", llvm_args="--opaque-pointers"),
    *(library_leg(library, version) for library in ("EnzymeTestUtils", "EnzymeCore") for version in VERSIONS),
]
OTHER_SYSTEMS = [
    *(main_leg(version, build, os="macOS-latest") for version in VERSIONS for build in ("local", "packaged")),
    *(main_leg(version, os="windows-latest") for version in VERSIONS),
]
WITHOUT_JULIA = [name for name in LINUX if "Julia 1.11" in name or "x86" in name]
WITH_JULIA = [name for name in LINUX if name not in WITHOUT_JULIA]
