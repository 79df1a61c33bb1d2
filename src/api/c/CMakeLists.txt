# The C API, on the public C++ API alone. It is a library of its own because its ABI is stable,
# while liblamina's, and so that library's file name, may change with each minor version.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(c_objects OBJECT ${sources})
target_include_directories(c_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(c_objects PRIVATE fmt::fmt Threads::Threads)

add_library(lamina_c SHARED)
add_library(lamina_c_static STATIC)
foreach(library lamina_c lamina_c_static)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:c_objects>)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME lamina_c EXPORT_NAME c)
endforeach()
target_link_libraries(lamina_c PRIVATE lamina)
target_link_libraries(lamina_c_static PRIVATE lamina_static)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(lamina_c PRIVATE
  LINKER:--version-script=${exports},--no-undefined-version ${no_undefined_symbols})
set_target_properties(lamina_c PROPERTIES
  LINK_DEPENDS ${exports} VERSION 1.0 SOVERSION 1 INSTALL_RPATH $ORIGIN)
add_library(lamina::c ALIAS lamina_c)
