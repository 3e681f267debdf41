"""Real compilers under real build tools, in warm runs."""

import json
import shutil

import pytest
from sandboxes import needs_sandbox

from bringup.warm.programs import on_host

pytestmark = pytest.mark.skipif(not (on_host("ccache") and shutil.which("make")), reason="needs ccache and make")

PROGRAM = "#include <stdio.h>\nint main(void) { puts(__FILE__); return 0; }\n"


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def scripts(project, *texts):
    steps = "".join(f"- {{id: s{number}, run: {json.dumps(text)}}}\n" for number, text in enumerate(texts))
    project.steps(f"- uses: actions/checkout@v4\n{steps}")


def run(project, *flags):
    """Returns what the steps said, and the hits and misses of each that compiled."""
    outcome = project.run(*(flags or ["--warm"]))
    assert outcome.code == 0, outcome
    steps = outcome.json["jobs"][0]["steps"]
    return outcome.said, [
        (step["cache_hits"], step["cache_misses"]) for step in steps if step["cache_hits"] is not None
    ]


@needs("cmake", "ninja")
@needs_sandbox
def test_cmake_builds_the_same_program_and_its_tree_works_in_a_cold_run(project):
    project.write(
        {"a.c": PROGRAM, "CMakeLists.txt": "cmake_minimum_required(VERSION 3.17)\nproject(a C)\nadd_executable(a a.c)"}
    )
    project.steps("""
        - uses: actions/checkout@v4
        - {uses: actions/cache@v4, with: {path: build, key: tree}}
        - run: |
            CFLAGS=-g cmake -B build -G Ninja && ninja -C build clean && ninja -C build
            say $(cksum < build/a) $(grep C_COMPILER: build/CMakeCache.txt)
        """)
    runs = [run(project, flag, "--isolation", "sandbox") for flag in ("--warm", "--warm", "--cold")]
    assert [counts for _, counts in runs] == [[(0, 1)], [(1, 0)], []]
    assert runs[0][0] == runs[1][0] == runs[2][0]
    assert runs[0][0][0].endswith("/bin/cc")


@needs("meson", "ninja")
def test_meson_compiles_through_the_cache(project):
    project.write({"a.c": PROGRAM, "meson.build": "project('a', 'c')\nexecutable('a', 'a.c')"})
    scripts(project, "CC=gcc meson setup build", "ninja -C build && ninja -C build clean && ninja -C build")
    assert run(project)[1][-1] == (1, 1)


def test_make_sees_what_it_would_in_a_cold_run(project):
    makefile = """
        MAKEFILES += own
        all: a.o
        \tsay $(MAKEFILE_LIST) $(MAKEFILES) `which gcc` `command -v gcc-99 || echo missing` `cksum < a.o`
        %: Makefile
        \tsay catch-all $@
        a.c: ;
        a.o: a.c
        \tgcc -g -c a.c
        """
    project.write({"a.c": PROGRAM, "Makefile": makefile.replace("\n        ", "\n").encode()})
    scripts(project, "make; say $(command -v gcc) $(command -v bazel)")
    cold, first, second = run(project, "--cold"), run(project), run(project)
    assert cold[0] == first[0] == second[0]
    assert (first[1], second[1]) == ([(0, 1)], [(1, 0)])


def test_a_compiler_that_a_step_installs_is_cached_and_one_that_it_removes_is_missing(project):
    project.write({"a.c": PROGRAM, "Makefile": b"a.o: a.c\nprobe:\n\tsay `command -v gcc-77 || echo missing`\n"})
    scripts(
        project,
        """mkdir tools; ln -s "$(command -v gcc)" tools/gcc-77; PATH=$PWD/tools:$PATH
        make CC=gcc-77; make -B CC=gcc-77; rm tools/gcc-77; make probe""",
    )
    assert run(project) == (["missing"], [(1, 1)])


def test_all_that_changes_a_result_is_a_miss(project):
    """Each edit leaves either the files that were read, or the preprocessed text, as they were."""
    script = r"""
        build() { rm -f a.o; make -s a.o "$@" >/dev/null 2>&1 && gcc $LINK a.o && say $(./a.out) || say failed; }
        export CFLAGS='-Ifirst -Isecond -Werror=implicit-fallthrough' PATH=$PWD/tools:$PATH
        mkdir first second tools
        echo '#define VALUE 1' > second/value.h; build; build
        echo '#define VALUE 2' > first/value.h; build
        touch second/optional.h; build
        printf '#!/bin/sh\nexec %s $EXTRA "$@"\n' "$(command -v gcc)" > tools/cc; chmod +x tools/cc; build
        EXTRA=-funsigned-char build
        sed -i 's/fall through/            /' a.c; build
        """
    source = """
        #include <stdio.h>
        #include "value.h"
        int main(int count, char **_) {
            int value = VALUE;
        #if __has_include("optional.h")
            value += 10;
        #endif
            switch (count) { case 0: value++; /* fall through */
            default: printf("%d\\n", value + ((char)200 > 0) * 100); }
        }
        """
    project.write({"a.c": source})
    scripts(project, script)
    said, [(hits, _)] = run(project)
    assert said == ["1", "1", "2", "12", "12", "112", "failed"]
    assert hits == 1


def test_dates_coverage_and_precompiled_headers(project):
    project.write({"date.c": "#include <stdio.h>\nint main(void) { puts(__DATE__); }", "a.c": PROGRAM})
    project.write({"b.c": '#include "pch.h"\nint main(void) { return VALUE; }'})
    scripts(
        project,
        "for day in 0 1; do SOURCE_DATE_EPOCH=$((day * 86400)) make -sB date.o; gcc date.o; say $(./a.out); done",
        "for _ in 1 2; do rm -f a.gc*; make -sB a.o CFLAGS=--coverage; gcc --coverage a.o; ./a.out; say a.gc*; done",
        """for value in 3 4; do
            echo "#define VALUE $value" > pch.h; gcc -c pch.h; gcc -c b.c; gcc b.o; ./a.out || say $?
        done""",
    )
    said, counts = run(project)
    assert said == ["Jan 1 1970", "Jan 2 1970", "a.gcda a.gcno", "a.gcda a.gcno", "3", "4"]
    assert counts[:2] == [(0, 2), (1, 1)]


def test_what_the_assembler_includes_is_never_stale(project):
    project.write({"a.c": 'asm(".include \\"value.s\\"");', "b.s": '.include "value.s"\n'})
    scripts(project, 'for name in x y; do echo "$name:" > value.s; gcc -c a.c; gcc -c b.s; say $(nm -j a.o b.o); done')
    assert run(project) == (["x x", "y y"], [])


def test_a_workflow_with_its_own_ccache_is_left_alone(project):
    project.write({"a.c": PROGRAM})
    scripts(
        project,
        "export CCACHE_DIR=$PWD/own; make a.o CC='ccache gcc'; say ${MAKEFILES-no} ${CMAKE_C_COMPILER_LAUNCHER-no}",
    )
    assert run(project) == (["no no"], [])


@pytest.mark.parametrize(
    ("first_step", "forks_counts"),
    [("true", (1, 0)), ("true ${{ secrets.KEY }}", (0, 1)), ("echo ::add-mask::from-a-vault", (0, 1))],
)
def test_a_fork_reads_only_what_jobs_without_secrets_compiled(project, first_step, forks_counts):
    project.write({"a.c": PROGRAM})
    scripts(project, first_step, "make a.o")
    workflow = project.root / ".github/workflows/main.yml"
    workflow.write_text(workflow.read_text().replace("on: push", "on: [push, pull_request]"))
    assert run(project, "--warm", "--secret", "KEY=hunter22")[1] == [(0, 1)]
    stored = sorted(project.home.glob("warm/*/compiler/*"))
    (payload := project.folder / "fork.json").write_text('{"pull_request": {"head": {"repo": {"full_name": "a/b"}}}}')
    assert run(project, "--warm", "--event", "pull_request", "--payload", str(payload))[1] == [forks_counts]
    assert sorted(project.home.glob("warm/*/compiler/*")) == stored


@needs("cargo")
@pytest.mark.skipif(not on_host("sccache"), reason="needs sccache")
def test_cargo_compiles_libraries_through_the_cache(project):
    project.write({"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"', "src/lib.rs": "pub fn f() {}"})
    scripts(project, "cargo build --release --offline; cksum target/release/liba.rlib | xargs say")
    first, second = run(project), run(project)
    assert (first[1], second[1]) == ([(0, 1)], [(1, 0)])
    assert first[0] == second[0]


def test_bazel_gets_a_cache_for_each_state_of_the_compiler_unless_it_has_its_own(project):
    """The Bazel here is a stand-in, which prints the address of its cache."""
    bazel = '#!/bin/sh\ncase $1 in --bazelrc=*) say $(grep -o "/bazel/[0-9]*" "${1#*=}");; *) say none;; esac\n'
    project.write({"tools/bazel": bazel, "tools/gcc": "#!/bin/sh\n", "own": "build --disk_cache=x\n"})
    scripts(
        project,
        "chmod +x tools/*; echo $PWD/tools >> $GITHUB_PATH",
        "bazel build; bazel test; echo : >> tools/gcc; bazel build; bazel version; mv own .bazelrc; bazel build",
    )
    first, same, changed, *others = run(project)[0]
    assert first == same != changed
    assert first.startswith("/bazel/")
    assert others == ["none", "none"]


def test_a_job_goes_on_if_the_folders_of_the_caches_cannot_be_made(project):
    project.home.mkdir(exist_ok=True)
    (project.home / "warm").touch()
    outcome = project.steps("- run: say done").run("--warm")
    assert (outcome.code, outcome.said) == (0, ["done"]), outcome
    assert "the warm caches are off" in outcome.text


def test_cache_shows_the_warm_files_and_clears_them(project):
    project.write({"a.c": PROGRAM})
    scripts(project, "make a.o")
    run(project)
    assert "of a quota of 20" in project.bringup("cache").stdout
    (report,) = project.bringup("cache", "--warm", "--json").json
    assert [(one["repository"], one["kind"], one["entries"]) for one in report["caches"]] == [
        ("lab/compiler", "compiler", 1)
    ]
    assert "Removed" in project.bringup("cache", "clear").stdout
    assert list(project.home.glob("warm/*/compiler/*")) == []
