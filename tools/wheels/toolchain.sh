#!/usr/bin/env bash
# Fills a folder with what portable wheels are built from: compilers for glibc 2.28, a Python for each
# wheel, and for each processor a prefix of libraries that need nothing newer.
set -euo pipefail
folder=$(realpath -m "${1:?usage: toolchain.sh FOLDER ARM64_SYSROOT PYTHON...}")
arm_sysroot=$(realpath "$2")

command -v micromamba >/dev/null || {
  echo "Portable wheels need micromamba, which fetches compilers and Pythons from conda-forge." >&2
  exit 1
}
create() { micromamba create --quiet --yes --channel conda-forge --prefix "$folder/$1" "${@:2}"; }

rm -rf "$folder"
create tools gxx_impl_linux-{64,aarch64}=14.3 sysroot_linux-{64,aarch64}=2.28
# Otherwise every binary would look for libraries in this folder.
sed -i 's/%{!static:-rpath [^}]*}//' "$folder"/tools/lib/gcc/*/*/specs
for version in "${@:3}"; do create "python$version" "python=$version" pip; done

package() {
  mkdir -p "$prefix/lib/cmake/$1"
  cat >"$prefix/lib/cmake/$1/$1Config.cmake" <<END
if(NOT TARGET $1::$1)
  add_library($1::$1 INTERFACE IMPORTED GLOBAL)
  target_include_directories($1::$1 INTERFACE "$prefix/include")
  target_compile_definitions($1::$1 INTERFACE ${2:-})
endif()
END
}

archive() {
  printf 'Name: %s\nDescription: %s\nVersion: 0\nCflags: -I%s\nLibs: -L%s -l%s -lm\n' \
    "$1" "$1" "$prefix/include" "$prefix/lib" "$2" >"$prefix/lib/pkgconfig/$1.pc"
}

for pair in x86_64:/ "aarch64:$arm_sysroot"; do
  processor=${pair%%:*} system=${pair#*:}
  prefix=$folder/$processor tool=$folder/tools/bin/$processor-conda-linux-gnu
  mkdir -p "$prefix"/{include,lib/pkgconfig}
  # The system's own include folder would bring its glibc along.
  ln -s /usr/include/{CL,CLI,flatbuffers,fmt,hwy,libexif,nlohmann,protozero,stb/stb_image.h,xxhash.h} \
    "$prefix/include"
  package CLI11
  package fmt FMT_HEADER_ONLY
  package hwy
  package nlohmann_json
  "$tool-gcc" -O2 -fPIC -DSTB_IMAGE_IMPLEMENTATION -x c -c "$prefix/include/stb_image.h" -o "$prefix/stb.o"
  "$tool-ar" rcs "$prefix/lib/libstb.a" "$prefix/stb.o"
  archive stb stb
  ln -s "$system/usr/lib/$processor-linux-gnu/libexif.a" "$prefix/lib"
  archive libexif exif
done

mkdir "$folder/notices"
for name in cli11 exif flatbuffers fmt hwy protozero stb xxhash; do
  cp "/usr/share/doc/lib$name-dev/copyright" "$folder/notices/$name"
done
cp /usr/share/doc/nlohmann-json3-dev/copyright "$folder/notices/nlohmann-json"
