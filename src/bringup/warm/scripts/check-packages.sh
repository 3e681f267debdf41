#!/bin/sh
# Removes each downloaded package whose version now has another checksum in apt's lists. apt runs this before it installs.
# apt itself compares only the size, and so would install the old file of a package that was built again.
cd @FOLDER@/downloads/apt || exit

files= packages=
for file in *_*_*.deb; do
    [ -f "$file" ] && [ ! -L "$file" ] || continue # a cold run also trusts those in the machine's cache
    name=${file%%_*} version=${file#*_} architecture=${file##*_}
    version=${version%_*}
    case $version in *%3a*) version=${version%%\%3a*}:${version#*%3a} ;; esac
    files="$files $file" packages="$packages $name:${architecture%.deb}=$version"
done
[ -n "$files" ] || exit 0

# A package that the lists lack stays, since the step may add its source later.
listed=$(apt-cache show $packages | grep -E '^(Package|SHA256): ' | tr '\n' ' ')
sha256sum -- $files | while read -r checksum file; do
    case $listed in
    *"SHA256: $checksum "*) ;;
    *"Package: ${file%%_*} "*) rm -f -- "$file" ;;
    esac
done
