#!/usr/bin/env bash
# Checks the named files, or every file in the project. Needs a configured build/release.
set -euo pipefail
cd "$(dirname "$0")/.."

files=("$@")
[ $# -gt 0 ] || mapfile -t files < <(git ls-files)
matching() { printf '%s\n' "${files[@]}" | grep -E "$1" || true; }

matching '\.(cpp|h)$' | xargs -r clang-format-19 --dry-run --Werror
matching '\.pyi?$' | xargs -r ruff format --check --quiet
matching '\.pyi?$' | xargs -r ruff check --quiet
# layers.py makes its classes at run time; its stub is what mypy should read.
matching '\.pyi?$' | { grep -vE '^tests/|^python/lamina/layers\.py$' || true; } | xargs -r mypy

# clang-tidy reads each target as one batch, and so each header once. That also finds two private
# names that would clash if a new file changed the build's smaller batches.
[ -n "$(matching '\.(cpp|h)$')" ] || exit 0
cmake --preset lint --log-level=WARNING >/dev/null
cmake --build build/lint --target tflite_schema >/dev/null
mapfile -t batches < <(find build/lint -name 'unity_*')
for source in $(matching '\.cpp$'); do
  grep -lF "$PWD/$source" "${batches[@]}" || echo "$source"
done | sort -u | xargs -r ls -S | xargs -r -n 1 -P "$(nproc)" clang-tidy-19 -p build/lint --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
