#!/usr/bin/env bash
# Unpacks the arm64 builds of the libraries in packages.txt, or of the packages named, and what they
# need, into a folder.
# apt works on lists of its own here, so the system's packages and architectures stay as they are.
set -euo pipefail

sysroot=$(realpath -m "${1:?usage: arm64_sysroot.sh FOLDER [PACKAGE...]}")
libraries=(libcli11-dev libexif-dev libflatbuffers-dev libfmt-dev libgmock-dev libgtest-dev
  libhwy-dev libprotozero-dev librapidcheck-dev libstb-dev libxxhash-dev nlohmann-json3-dev
  opencl-c-headers)
[ $# -eq 1 ] || libraries=("${@:2}")

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,archives}/partial "$sysroot"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
  -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$state/lists"
  -o Dir::State::Status="$state/status" -o Dir::Cache="$state" -o Dir::Cache::Archives="$state/archives")

echo "Unpacking arm64 libraries into $1"
# One broken source fails the update; if it mattered, the download says so.
"${apt[@]}" update || true
"${apt[@]}" install --download-only --no-install-recommends "${libraries[@]}"
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
