find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(lamina_cli ${sources})
target_include_directories(lamina_cli PRIVATE
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/folders/conformance)
target_include_directories(lamina_cli SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(lamina_cli PRIVATE
  LAMINA_CONFORMANCE_LIBRARY="liblamina_conformance.so.${abi_version}")
target_link_libraries(lamina_cli PRIVATE
  lamina lamina_option_text CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::exif
  PkgConfig::stb ${CMAKE_DL_LIBS})
set_target_properties(lamina_cli PROPERTIES OUTPUT_NAME lamina)

target_compile_options(lamina_cli PRIVATE $<$<CONFIG:Release>:-O1>)
# These two hold the large header-only libraries, which are slow to optimise and never hot.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
