# Prints each path at which the preprocessor can have looked for a file, whether or not it found one there.
# A line has a folder, which ends with a slash, and then the names in it. Tabs separate them.
# It reads the preprocessor's messages with -v, and then its output with -dD and -dI.
# It fails if those paths cannot be known, or if the output depends on more than them.

function give_up() {
    has_failed = 1
    exit 1
}

# Returns all of a path but its last name.
function folder_of(path) {
    sub(/[^\/]*$/, "", path)
    return path
}

function add(folder, name) {
    if (!was_added[folder name]++) names[folder] = names[folder] "\t" name
}

function add_path(path,    folder) {
    if (path ~ /[\t\\]/) give_up()
    folder = folder_of(path)
    add(folder, substr(path, length(folder) + 1))
}

function add_search_folder(folder) {
    sub(/\/+$/, "", folder)
    add_path(folder)
    search_folders[folder "/"] = 1
}

function search_for(path,    inner, name, folder) {
    if (was_searched_for[path]++) return
    if (path ~ /^\/|[\t\\]/) return add_path(path)
    inner = folder_of(path)
    name = substr(path, length(inner) + 1)
    for (folder in search_folders) add(folder inner, name)
}

function search_for_include(name, is_quoted) {
    search_for(name)
    if (is_quoted) add_path(includer_folders[depth] name)
}

# Within a macro or its arguments, the words between < and > are expanded too.
function has_a_macro(name,    words, number) {
    for (number = split(name, words, /[^A-Za-z0-9_]+/); number; number--) if (words[number] in macros) return 1
    return name ~ /[ \t]/
}

# A macro with a quoted name in it may be used in any file, so that name is also looked for beside each.
function add_has_include(line,    name, file) {
    while (match(line, /__has_include(_next)?[ \t]*\([ \t]*(<[^>]+>|"[^"]+")/)) {
        if (line ~ /^[ \t]*#[ \t]*define[ \t]+[A-Za-z0-9_]+\(/) give_up() # the name may be a parameter
        name = substr(line, RSTART, RLENGTH)
        line = substr(line, 1, RSTART - 1) substr(line, RSTART + RLENGTH)
        is_quoted = name ~ /"$/
        sub(/^[^<"]*./, "", name)
        sub(/.$/, "", name)
        if (!is_quoted && has_a_macro(name)) give_up()
        search_for(name)
        if (is_quoted) for (file in files) add_path(folder_of(file) name)
    }
    gsub(/(defined[ \t(]*|(define|ifn?def|undef)[ \t]+)__has_include|\/\*[^*]*\*\/|\/\/[^"]*$/, "", line)
    gsub(/__has_include(_next)? +[a-z]/, "", line) # a sentence in a longer comment
    if (index(line, "__has_include")) give_up() # a macro may give the name
}

function read_source(file,    text, part, status, lines, number) {
    while ((status = (getline part < file)) > 0) text = text part
    if (status < 0) give_up()
    close(file)
    if (text ~ /#[ \t]*[0-9]+[ \t]+"/) give_up() # which would pass for a line marker
    if (index(text, "embed") && text ~ /__has_embed|#[ \t]*embed/) give_up()
    if (index(text, "dependency") && text ~ /(GCC|clang)[ \t]+dependency/) give_up()
    if (!index(text, "__has_include")) return
    gsub(/\\\r?\n/, "", text)
    for (number = split(text, lines, "\n"); number; number--) {
        if (index(lines[number], "__has_include")) add_has_include(lines[number])
    }
}

BEGIN {
    if (!length(sprintf("%c", 0))) give_up() # this awk may read a source only up to a NUL
    while ((getline < ARGV[1]) > 0) {
        if (/^End of search list/) has_search_list = 1
        else if (/search starts here:$/) is_in_list = 1
        else if (/\((framework directory|headermap)\)$|: not a directory/) give_up()
        else if (sub(/^ignoring (nonexistent|duplicate) directory "/, "") && sub(/"$/, "")) add_search_folder($0)
        else if (is_in_list && !has_search_list && sub(/^ /, "")) add_search_folder($0)
    }
    ARGV[1] = ""
}

# Nine lines in ten are neither a directive nor have a string.
!/["#]/ { next }

/^#define / {
    sub(/\(.*/, "", $2)
    macros[$2] = 1
    next
}

# A line marker. The flag 1 enters a file, and 2 returns from one.
/^# [0-9]+ "/ {
    if (/\\/) give_up()
    split($0, parts, "\"")
    if (parts[3] ~ /^ 2/) depth--
    else if (!depth || parts[3] ~ /^ 1/) {
        includer_folders[++depth] = folder_of(parts[2])
        if (parts[2] !~ /^</) files[parts[2]] = 1
    }
    next
}

/^#import / { give_up() } # which tells files apart as `#pragma once` does

/^#(include|include_next) (<[^>]+>|"[^"]+")/ {
    match($0, /<[^>]+>|"[^"]+"/)
    name = substr($0, RSTART + 1, RLENGTH - 2)
    is_quoted = substr($0, RSTART, 1) == "\""
    search_for_include(name, is_quoted)
    if (!include_count++) search_for_include(name ".gch", is_quoted) # only the first header can be precompiled
    next
}

# What __DATE__, __TIME__ and __TIMESTAMP__ become.
/[A-Z][a-z][a-z] [ 0-9][0-9] [0-9][0-9][0-9][0-9]|[0-9][0-9]:[0-9][0-9]:[0-9][0-9]/ { give_up() }

END {
    if (has_failed || !has_search_list || !depth) exit 1
    search_for("stdc-predef.h") # which GCC includes by itself
    RS = "\001" # so that a file is read at once
    for (source in files) {
        add_path(source)
        read_source(source)
    }
    for (folder in names) print (folder ~ /^\// ? "" : "./") folder names[folder] # so that none is taken for an option
}
