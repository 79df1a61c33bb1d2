# lamina_folder(<path> [FLAT] [USES <folder>...] [LINKS <library>...])
#
# Makes the object library lamina_<name> from the sources in <path>. Its headers are included as
# "<name>/file.h" through a link that only its users get on their include path, so reaching into a
# folder that is not in USES fails to compile. FLAT leaves out subfolders, which are then targets
# of their own.
function(lamina_folder path)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FLAT" "" "USES;LINKS")
  cmake_path(ABSOLUTE_PATH path OUTPUT_VARIABLE folder)
  cmake_path(GET folder FILENAME name)
  set(include_root ${PROJECT_BINARY_DIR}/folders/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${folder} ${include_root}/${name} SYMBOLIC)

  if(arg_FLAT)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  endif()
  add_library(lamina_${name} OBJECT ${sources})
  target_include_directories(lamina_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${include_root})
  list(TRANSFORM arg_USES PREPEND lamina_)
  target_link_libraries(lamina_${name} PUBLIC ${arg_USES} ${arg_LINKS})
  set_property(GLOBAL APPEND PROPERTY LAMINA_FOLDERS lamina_${name})
endfunction()

# lamina_libraries(<name> <file name> <object library>...)
#
# Makes the shared library <name> and the static one <name>_static from the same objects.
function(lamina_libraries name file_name)
  add_library(${name} SHARED)
  add_library(${name}_static STATIC)
  foreach(library ${name} ${name}_static)
    target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${ARGN}>")
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_compile_features(${library} PUBLIC cxx_std_20)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME ${file_name})
  endforeach()
  set(exports ${PROJECT_SOURCE_DIR}/tools/cmake/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} ${no_undefined_symbols})
  set_target_properties(${name} PROPERTIES
    LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
  add_library(lamina::${name} ALIAS ${name})
endfunction()

set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
