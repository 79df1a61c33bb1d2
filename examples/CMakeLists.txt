# The C and C++ examples. This folder also builds alone, against an installed Lamina.
cmake_minimum_required(VERSION 3.25)
project(lamina_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(lamina REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
foreach(example ask_backend build_graph classify find_faces)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE lamina::lamina PkgConfig::exif PkgConfig::stb)
endforeach()

add_executable(read_digit read_digit.c)
target_link_libraries(read_digit PRIVATE lamina::c)

add_subdirectory(npu-backend)
