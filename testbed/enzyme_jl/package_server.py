"""Stands in for Julia's package server. Its registry has the real CoverageTools, and a stand-in Enzyme_jll."""

import subprocess
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
SERVER = "https://pkg.julialang.org"
GENERAL = "23338594-aafe-5451-b93e-139f81909106"  # the id under which Pkg knows its default registry
COVERAGE_TOOLS = "JuliaCI/CoverageTools.jl"


def serve_packages(bed):
    registry = bed.repository("JuliaRegistries/General")
    index = f'name = "General"\nuuid = "{GENERAL}"\n[packages]\n'
    # The later releases of CoverageTools depend on more packages.
    for root, revision in (bed.github / COVERAGE_TOOLS, "v1.3.2"), (library_package(bed).root, "HEAD"):
        project = tomllib.loads(git(root, "show", f"{revision}:Project.toml").decode())
        name, uuid, version = project["name"], project["uuid"], project["version"]
        tree = serve_tree(bed, f"package/{uuid}", root, revision)
        needs = "".join(f'{other} = "{its_id}"\n' for other, its_id in project.get("deps", {}).items())
        registry.write(
            {
                f"{name}/Package.toml": f'name = "{name}"\nuuid = "{uuid}"\n',
                f"{name}/Versions.toml": f'["{version}"]\ngit-tree-sha1 = "{tree}"\n',
                f"{name}/Deps.toml": f'["{version}"]\n{needs}',
            }
        )
        index += f'{uuid} = {{ name = "{name}", path = "{name}" }}\n'
    registry.write({"Registry.toml": index})
    tree = serve_tree(bed, f"registry/{GENERAL}", registry.root, registry.commit("Register the packages"))
    for flavour in "", ".eager":
        bed.web.serve(f"{SERVER}/registries{flavour}", f"/registry/{GENERAL}/{tree}\n".encode())


def library_package(bed):
    """The packaged libEnzyme is an artifact, as that of a real JLL package is."""
    library = bed.repository("stand-in/libEnzyme")
    source = HERE / "repository/deps/enzyme.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-lm", "-o", library.root / "libEnzyme.so"], check=True)
    tree = serve_tree(bed, "artifact", library.root, library.commit("Build it"))
    package = bed.repository("JuliaBinaryWrappers/Enzyme_jll.jl", HERE / "Enzyme_jll")
    download = f'[[Enzyme.download]]\nurl = "{SERVER}/artifact/{tree}"\nsha256 = "{"0" * 64}"\n'  # the tree is checked
    package.write({"Artifacts.toml": f'[Enzyme]\ngit-tree-sha1 = "{tree}"\n{download}'})
    package.commit("Name the artifact")
    return package


def serve_tree(bed, kind, root, revision):
    """The server names all that it has by git's hash of the files."""
    tree = git(root, "rev-parse", f"{revision}^{{tree}}").decode().strip()
    bed.web.serve(f"{SERVER}/{kind}/{tree}", git(root, "archive", "--format=tar.gz", tree))
    return tree


def git(root, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=root)
