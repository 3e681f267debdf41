"""C++ hits that do without the preprocessor, and all that must make it run."""

import shutil

import pytest

from bringup.warm.programs import on_host

pytestmark = pytest.mark.skipif(not (on_host("ccache") and shutil.which("g++")), reason="needs ccache and g++")

# The compiler's backend notes each time that it preprocesses. `build` says the string in the object, and that note.
PREAMBLE = r"""
    mkdir tools first second
    backend=$(g++ -print-prog-name=cc1plus)
    printf '#!/bin/sh\n[ "$1" = -E ] && touch preprocessed\nexec %s "$@"\n' $backend > tools/cc1plus
    chmod +x tools/cc1plus
    build() {
        rm -f a.o preprocessed
        g++ -Btools/ -Imissing -Ifirst -Isecond "$@" -c src/a.cc
        say $(grep -ao 'is:[^;]*' a.o | cut -c4-) $(ls preprocessed 2>/dev/null)
    }
    """


def said(project, source, script):
    project.write({"src/a.cc": f'{source}\nconst char *value = "is:" VALUE ";";\n'.encode()})
    project.write({"build.sh": PREAMBLE + script})
    project.steps("- uses: actions/checkout@v4\n- run: '. ./build.sh  # g++ -c'")
    outcome = project.run("--warm")
    assert outcome.code == 0, outcome
    return outcome.said


def test_a_header_that_changes_or_appears_is_noticed(project):
    script = """
        define() { echo "#define VALUE \\"$1\\"" > $2; }
        echo '#include "value.h"' > second/outer.h
        mkdir system; export CPATH=system
        define 1 system/value.h; build; build
        define 2 system/value.h; build
        mkdir other; define 3 other/value.h; CPATH=other build
        define 4 first/value.h; build
        mkdir missing; define 5 missing/value.h; build
        define 6 second/value.h; build
        define 7 src/value.h; build
        rm second/value.h; build
        """
    assert said(project, "#define NAME <outer.h>\n#include NAME", script) == [
        *("1 preprocessed", "1"),
        *(f"{number} preprocessed" for number in range(2, 7)),
        "6",  # a header is looked for beside the one that includes it, and not beside the source
        "5 preprocessed",
    ]


@pytest.mark.parametrize(
    ("condition", "path", "second_build"),
    [
        ("#if defined(__has_include) && \\\n __has_include(<new.h>)", "first/new.h", "no"),
        ('#if __has_include("new.h")', "src/new.h", "no"),
        ("#define NAME <new.h>\n#if __has_include(NAME)", "first/new.h", "no preprocessed"),
        ("#define HAS(name) __has_include(<name.h>)\n#if HAS(new)", "first/new.h", "no preprocessed"),
        ("#define NAME new\n#define HAS __has_include(<NAME.h>)\n#if HAS", "first/new.h", "no preprocessed"),
        ("#define NAME <new.h>\n#if /*\n*/ __has_include(NAME)", "first/new.h", "no preprocessed"),
    ],
)
def test_a_header_that_is_only_asked_for_is_noticed(project, condition, path, second_build):
    source = f'{condition}\n#define VALUE "yes"\n#else\n#define VALUE "no"\n#endif'
    assert said(project, source, f"build; build; touch {path}; build") == [
        "no preprocessed",
        second_build,
        "yes preprocessed",
    ]


def test_dates_forced_headers_and_embedded_files_are_never_stale(project):
    script = r"""
        for day in 0 1; do SOURCE_DATE_EPOCH=$((day * 86400)) build -DVALUE=__DATE__; done
        for name in second first; do echo "#define VALUE \"$name\"" > $name/forced.h; build -include forced.h; done
        echo 'asm(".incbin \"data\"");' > src/a.cc
        for text in old new; do echo "is:$text;" > data; build; done
        """
    values = "Jan 1 1970", "Jan 2 1970", "second", "first", "old", "new"
    assert said(project, "", script) == [f"{value} preprocessed" for value in values]


DEFINE = r"""define() { mkdir -p "$(dirname "$2")"; echo "#define VALUE \"$1\"" > "$2"; }"""


def values(project, source, script):
    """Return the string in each object."""
    lines = said(project, source, f"{DEFINE}\n{script}")
    return [line.removesuffix("preprocessed").strip() for line in lines]


def test_a_precompiled_header_that_appears_or_changes_is_used(project):
    script = """
        define text second/value.h; build
        for name in old new; do define $name other.h; g++ -x c++-header other.h -o first/value.h.gch; build; done
        rm first/value.h.gch; build
        """
    assert values(project, "#include <value.h>", script) == ["text", "old", "new", "text"]


def test_a_link_to_system_headers_that_is_pointed_elsewhere_is_noticed(project):
    script = """
        for version in 1 2; do
            define $version $version/lib/value.h; echo '#include "value.h"' > $version/lib/outer.h
            ln -sfn $version current; build -isystem "$PWD/current"
        done
        """
    assert values(project, "#include <lib/outer.h>", script) == ["1", "2"]


def test_a_search_folder_that_was_a_file_or_has_gone_is_noticed(project):
    script = """
        define 1 second/value.h; touch missing; build
        rm missing; define 2 missing/value.h; build
        build -Werror=missing-include-dirs
        rmdir first; g++ -Btools/ -Imissing -Ifirst -Isecond -Werror=missing-include-dirs -c src/a.cc || say failed
        """
    assert values(project, "#include <value.h>", script) == ["1", "2", "2", "failed"]


@pytest.mark.parametrize("folder", ["first/", "./", "-dash", "a\tb"])
def test_a_header_that_appears_in_a_new_inner_folder_is_noticed(project, folder):
    script = f"""
        define 1 third/lib/inner/value.h; build '-I{folder}' -Ithird
        define 2 './{folder}/lib/inner/value.h'; build '-I{folder}' -Ithird
        """
    assert values(project, "#include <lib/inner/value.h>", script) == ["1", "2"]


@pytest.mark.parametrize("pragma", ["#pragma once", '_Pragma("once")'])
def test_a_header_with_pragma_once_and_its_copy_are_told_apart(project, pragma):
    script = rf"""
        printf '{pragma}\n#ifdef VALUE\n#define VALUE "twice"\n#else\n#define VALUE "once"\n#endif\n' > first/a.h
        cp -p first/a.h second/b.h; build
        touch -d 2001-01-01 second/b.h; build
        """
    assert values(project, "#include <a.h>\n#include <b.h>", script) == ["once", "twice"]


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_a_header_that_appears_beside_the_target_of_a_link_is_noticed_with_clang(project):
    source = '#include "target/a.h"\n#define SECOND_TIME\n#include "link/a.h"'
    script = r"""
        mkdir src/target src/link; ln -s ../target/a.h src/link/a.h
        printf '#ifdef SECOND_TIME\n#include "value.h"\n#endif\n' > src/target/a.h
        for folder in first src/target; do
            define $folder $folder/value.h
            clang++ -Ifirst -c src/a.cc -o warm.o; "$(which clang++)" -Ifirst -c src/a.cc -o cold.o
            cmp warm.o cold.o && say same
        done
        """
    assert values(project, source, script) == ["same", "same"]


def test_a_header_with_pragma_once_that_has_two_paths_gets_a_record(project):
    script = r"""
        printf '#pragma once\n#define VALUE "1"\n' > first/a.h
        build; build
        """
    assert said(project, '#include <a.h>\n#include "../first/a.h"', script) == ["1 preprocessed", "1"]


@pytest.mark.parametrize("options", ["", "-include stddef.h"])
def test_an_object_is_not_stored_if_a_header_changes_during_its_compilation(project, options):
    script = f"""
        sed -i '2i [ "$1" != -E ] && [ -e edited.h ] && mv edited.h first/value.h' tools/cc1plus
        define old first/value.h; define new edited.h; build {options}
        define old first/value.h; build {options}
        """
    assert values(project, "#include <value.h>", script) == ["new", "old"]


@pytest.mark.skipif(not shutil.which("busybox"), reason="needs busybox")
def test_an_awk_that_cannot_hold_a_nul_makes_no_record(project):
    script = """
        ln -s "$(which busybox)" tools/awk; PATH=$PWD/tools:$PATH
        build; build
        """
    assert said(project, '#define VALUE "1"', script) == ["1 preprocessed", "1 preprocessed"]


def test_the_options_in_a_response_file_count(project):
    script = """
        echo '"-fcallgraph-info"' > options
        for time in 1 2; do rm -f a.ci; build '-DVALUE="1"' @options; test -s a.ci; done
        """
    assert values(project, "int f() { return 1; }", script) == ["1", "1"]


def test_a_record_is_used_with_the_standard_library_a_dependency_file_and_blanks_in_a_path(project):
    script = f"""
        {DEFINE}
        define 1 "it's here/value.h"
        for time in 1 2; do rm -f a.d; build -MD -I"src/../it's here"; grep -q value.h a.d; done
        """
    assert said(project, "#include <cstdlib>\n#include <sys/stat.h>\n#include <value.h>", script) == [
        "1 preprocessed",
        "1",
    ]
