#!/bin/sh
# Runs the preprocessor for ccache, and adds to its output all else that can change the result: the checksum of each
# source file, the commands that the compiler's driver runs, and the checksum of the programs in those.
# After a failure, ccache runs the compiler and stores nothing. This runs for each file, so it starts few processes.
. @FOLDER@/common.sh
. @FOLDER@/preprocessor-record.sh

# Sets `commands`, `backend`, `compiler` and `backend_commands`, which is all from the first indented line on.
ask_driver() {
    commands=$("$@" '-###' 2>&1)
    backend= backend_commands=
    set -f
    IFS=$newline
    for line in $commands; do # ${commands#*…} would take dash a time that grows with the square of the length
        case $backend_commands$line in " (in-process)") ;; " "*) backend_commands=$backend_commands$line$newline ;; esac
    done
    IFS=' "'
    for backend in $backend_commands; do [ -z "$backend" ] || break; done
    set +f
    unset IFS
    [ -x "$backend" ] || return # it is neither GCC nor Clang, whatever its name
    compiler=$(describe_compiler "$1" "$backend")
}

describe_result() (
    found=$(LC_ALL=C grep -aoE '^# 1 "[^"]*|\.include[[:blank:]]*\\?"|\.incbin|^#pragma GCC pch_preprocess' "$text")
    # What the assembler includes is unknown, and so are a precompiled header's sources and a name with escapes.
    case $newline$found in *"$newline.inc"* | *"$newline#pragma"* | *\\*) return 1 ;; esac
    printf '%s\n' "$commands" "$compiler"
    set -f
    IFS=\"$newline
    checksums=$(cksum -- /dev/null $found 2>/dev/null) # the words that are no files are passed over
    printf '%s\n' "$checksums" >"$source_checksums" && printf '%s\n' "$checksums"
)

# Reads the programs once in each step, and again if they change.
describe_compiler() {
    state="$GITHUB_ACTION $(stat -L -c '%i %s %y %z' "$1" "$2" 2>/dev/null)"
    state="${state%%"$newline"*} ${state#*"$newline"}"
    known=@FOLDER@/state/compiler-${1##*/}-${2##*/}
    { read -r known_state && read -r checksum; } 2>/dev/null <"$known"
    if [ "$known_state" != "$state" ]; then
        checksum=$(checksums_of_programs "$1" "$2" "$(command -v "$("$1" -print-prog-name=as)")" | cksum)
        printf '%s\n' "$state" "$checksum" >"$known.$$" && mv -f "$known.$$" "$known"
    fi
    echo "$checksum"
}

# nvcc preprocesses for the device alone, but lists the files that the host's code includes as well.
describe_nvcc() {
    printf '%s\n' "$* $NVCC_PREPEND_FLAGS $NVCC_APPEND_FLAGS $NVCC_CCBIN"
    "$1" --version
    case $* in *native*) return 1 ;; esac
    for argument; do
        shift
        case $argument in -E) set -- "$@" -M ;; *) set -- "$@" "$argument" ;; esac
    done
    rule=$("$@" 2>/dev/null) || return
    printf '%s\n' "$rule" | sed 's/^ *\(.* : \)\{0,1\}//; s/ \\$//; s/\\ / /g' | tr '\n' '\0' | xargs -0 cksum 2>/dev/null
    return 0
}

output=
previous=
for argument; do
    shift
    case $previous,$argument in
    -o,*) output=$argument ;;
    *,-o) ;;
    *) set -- "$@" "$argument" ;;
    esac
    previous=$argument
done
text=${output:-$CCACHE_TEMPDIR/preprocessed.$$} # before 4.7, ccache reads the standard output

case $1 in
*nvcc) "$@" -o "$text" && describe_nvcc "$@" >>"$text" ;;
*)
    ask_driver "$@" || exit
    # Without this, GCC's preprocessor reads a header where its compiler reads the .gch file.
    case ${backend##*/} in cc1*) set -- "$@" -fpch-preprocess ;; esac
    if can_use_a_record "$1"; then
        preprocess_with_a_record "$@"
    else
        "$@" -o "$text" && describe_result >>"$text"
    fi
    ;;
esac || exit
[ -n "$output" ] || { cat "$text" && rm -f "$text"; }
