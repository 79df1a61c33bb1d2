# Builds for glibc 2.28 on the processor that LAMINA_WHEEL_PROCESSOR names, with what toolchain.sh has
# put in build/manylinux.

cmake_path(SET folder NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/manylinux)
set(processor $ENV{LAMINA_WHEEL_PROCESSOR})
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${processor})
set(CMAKE_C_COMPILER ${folder}/tools/bin/${processor}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${folder}/tools/bin/${processor}-conda-linux-gnu-g++)

list(APPEND CMAKE_PREFIX_PATH ${folder}/${processor})
set(CMAKE_IGNORE_PATH /usr/include)
set(ENV{PKG_CONFIG_LIBDIR} ${folder}/${processor}/lib/pkgconfig)

# Each binary gets a C++ library of its own, since an old system's is too old and a host's is its own.
set(CMAKE_CXX_FLAGS_INIT "-pthread -Wno-psabi")
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-s -static-libstdc++ -Wl,--exclude-libs,ALL")
endforeach()
