#!/usr/bin/env bash
# Builds one portable wheel into dist/, from the top of the checkout.
set -euo pipefail
processor=${1:?usage: build.sh PROCESSOR PYTHON} version=$2
folder=$PWD/build/manylinux
python=$folder/python$version/bin/python
raw=$folder/$processor/raw

# Python's headers are the same for both processors, so only the names have to be told.
export LAMINA_WHEEL_PROCESSOR=$processor _PYTHON_HOST_PLATFORM=linux-$processor
export SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-$processor-linux-gnu.so
settings=(build-dir="$folder/$processor/build"
  cmake.toolchain-file="$PWD/tools/wheels/Toolchain.cmake"
  cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
  cmake.define.LAMINA_BUNDLED_NOTICES="$folder/notices"
  # From this version on, one wheel serves every later Python.
  wheel.py-api=cp312)

rm -rf "$raw"
_PYTHON_HOST_PLATFORM=linux-x86_64 "$python" -m pip install --quiet --root-user-action=ignore \
  "nanobind>=3.1,<4" "numpy>=2" "scikit-build-core>=1.2,<2"
"$python" -m pip wheel --quiet . --no-deps --no-build-isolation --wheel-dir "$raw" \
  "${settings[@]/#/--config-settings=}"
unset _PYTHON_HOST_PLATFORM
export PATH="$PWD/.venv/bin:$PATH"
auditwheel repair --wheel-dir "$raw/checked" "$raw"/*.whl
# It names the oldest glibc that has the symbols, and takes no other name for a foreign processor.
# The pattern matches nothing if that is newer than 2.28.
shopt -s extglob failglob
checked=("$raw"/checked/*manylinux_2_@(17|2[0-8])_*.whl)
wheel tags --remove --platform-tag "manylinux_2_28_$processor" "${checked[@]}"
mkdir -p dist
mv "$raw"/checked/*.whl dist
