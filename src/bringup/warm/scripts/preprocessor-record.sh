# Spares C++ the preprocessor, which takes most of a hit's time, while no file that it read or looked for has changed.
# A record has the checksum of the preprocessor's result, the checksum of those files, and then their paths.
# The functions that preprocess use the variables of preprocess.sh.
record=$BRINGUP_COMPILATION.record
source_checksums=$BRINGUP_COMPILATION.sources
newline='
'
tab='	'

# With C, the preprocessor is as quick as checking a record.
can_use_a_record() {
    case ${backend##*/},$commands in cc1plus,* | *'"-x" "c++"'*) ;; *) return 1 ;; esac
    case $backend_commands in
    # These read or write files that the output does not name, or search in other ways.
    *[\ \"]-include* | *-imacros* | *[\ \"]-M* | *[\ \"]-I-* | *-remap* | *-ivfsoverlay* | *-fms-compatibility[\ \"]*) return 1 ;;
    *[\ \"]-P[\ \"]* | *__has_* | *-fplugin* | *\"-load\"* | *-traditional* | *-fdirectives-only* | *[\ \"]@*) return 1 ;;
    *[\ \"]--include*) return 1 ;;
    *" -w "*) return 1 ;; # which hides GCC's warning that a search folder is a file
    esac
    for program in awk bash find realpath sha1sum wc; do
        command -v $program >/dev/null || return
    done
    # A script could set CPATH and the like, unseen.
    case $1 in */*) driver=$1 ;; *) driver=$(command -v "$1") ;; esac
    read -r first_line <"$driver"
    case $first_line in ?ELF*) ;; *) return 1 ;; esac
}

# Writes what stands for the preprocessor's result into "$text".
preprocess_with_a_record() {
    name=$(printf '%s\n' "$PWD" "$commands" "$compiler" "$CPATH" "$CPLUS_INCLUDE_PATH" | sha1sum) || return
    url=$cache_url/preprocessor-4/${name%% *}
    request GET && record_is_current || make_record "$@" || return
    echo "$result" >"$text"
}

request() {
    bash -p @FOLDER@/cache-request.bash "$1" "$url" "$record" 2>/dev/null
}

record_is_current() {
    { read -r result && read -r recorded_checksum && paths=$(cat); } <"$record" || return
    find_existing_paths
    checksum_files && [ "$checksum_of_files" = "$recorded_checksum" ]
}

sources_are_unchanged() {
    now=$(with_paths "$(LC_ALL=C sed 's/^[0-9]* [0-9]* //' "$source_checksums")" cksum -- 2>/dev/null)
    [ "$now" = "$(cat "$source_checksums")" ]
}

make_record() {
    start=$BRINGUP_COMPILATION.start
    messages=$BRINGUP_COMPILATION.messages
    true >"$record" && true >"$start" || return
    LC_ALL=C "$@" -dD -dI -v -o "$text" 2>"$messages" || return
    paths=$(LC_ALL=C awk -f @FOLDER@/searched-paths.awk "$messages" "$text" 2>/dev/null) &&
        find_existing_paths && checksum_files || paths=
    # The result's checksums come after the record's, so that a file's new content never stands for an old result.
    description=$(describe_result) || return
    printf '%s\n' "$description" >>"$text" && result=$(sha1sum <"$text") || return
    if [ -n "$paths" ] && can_store_record; then
        printf '%s\n' "$result" "$checksum_of_files" "$paths" >"$record" && request PUT
    fi
    return 0
}

can_store_record() {
    # Whether GCC uses a precompiled header depends on more than these paths.
    case $existing_paths in *".gch$newline"*) return 1 ;; esac
    has_no_ambiguous_copies || return
    # A file that has changed since the preprocessor started may not be what it read.
    changed=$(with_paths "$existing_files" sh -c 'find -L "$@" -prune -cnewer "$0"' "$start" 2>&1) || return
    [ -z "$changed" ]
}

# Whether two headers with the same content are one file is not in a record, and sometimes it counts. `#pragma once`
# goes by their times or inodes. Clang looks for "name.h" beside the first path at which it has found a header.
has_no_ambiguous_copies() {
    pairs=$(printf '%s\n' "$contents" | LC_ALL=C awk '
        { path = substr($0, length($1) + 3) }
        $1 in previous { print previous[$1] "\t" path }
        { previous[$1] = path }
    ') || return
    copies=
    set -f
    IFS=$newline
    for pair in $pairs; do
        first=${pair%%"$tab"*} second=${pair#*"$tab"}
        # One name in one folder is no copy, however the folder is spelled.
        [ "${first##*/}" = "${second##*/}" ] && [ "${first%/*}/" -ef "${second%/*}/" ] || copies=$copies$second$newline
    done
    set +f
    unset IFS
    [ -n "$copies" ] || return 0
    pattern='pragma.*once'
    [ "${backend##*/}" = cc1plus ] || pattern="$pattern|__has_include|#[[:blank:]]*include[[:blank:]]*[^<[:blank:]]"
    (with_paths "$copies" grep -qiE "$pattern")
    [ $? = 1 ]
}

# Sets `existing_paths` and `existing_files`. Most folders are missing, and so then are the names in them.
find_existing_paths() {
    existing_paths= existing_files=
    set -f
    IFS=$newline
    for line in $paths; do
        IFS=$tab
        set -- $line
        [ -e "$1" ] || continue
        folder=$1 files= others=$1$newline
        shift
        for name; do
            [ -e "$folder$name" ] || continue
            if [ -f "$folder$name" ]; then files=$files$folder$name$newline; else others=$others$folder$name$newline; fi
        done
        existing_paths=$existing_paths$others$files existing_files=$existing_files$files
    done
    set +f
    unset IFS
}

# Sets `checksum_of_files`, and `contents` with that of each file.
# Where links lead counts too, since GCC looks beside a system header's real path and drops a folder that it has twice.
checksum_files() {
    real_paths=$(with_paths "$existing_paths" realpath 2>/dev/null) || return
    contents=$(with_paths "$existing_files" sha1sum /dev/null 2>/dev/null) || return
    checksum_of_files=$(printf '%s\n' "$paths" "$existing_paths" "$real_paths" "$contents" | sha1sum)
}

# Runs a command with the lines of "$1" as its last arguments. It fails if they are too many for one command.
# It replaces the shell, so it is only for a pipeline or a subshell.
with_paths() {
    set -f
    IFS=$newline
    list=$1
    shift
    export LC_ALL=C
    exec "$@" $list
}
