#!/bin/sh
# Packs a built binary as a release archive, with its checksum, and prints the archive's path.
#
#   deploy/archive.sh BINARY FOLDER
set -eu
binary=$1 folder=$2
root=$(dirname "$0")/..
name=muster-$("$binary" --version | cut -d ' ' -f 2)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p "$stage/$name" "$folder"
cp "$binary" "$stage/$name/muster"
cp -R "$root/LICENSE" "$root/README.md" "$root/CHANGELOG.md" "$root/CONTRIBUTING.md" "$root/docs" "$root/examples" "$root/deploy" "$stage/$name"
tar -czf "$folder/$name.tar.gz" -C "$stage" "$name"
(cd "$folder" && shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$folder/$name.tar.gz"
