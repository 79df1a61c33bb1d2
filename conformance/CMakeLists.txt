# The conformance kit. It calls only the public API, and shares a few inline helpers with src/core.
find_package(fmt REQUIRED)

lamina_folder(${CMAKE_CURRENT_SOURCE_DIR} USES core)
lamina_libraries(conformance lamina_conformance lamina_conformance)
target_link_libraries(conformance PUBLIC lamina)
target_link_libraries(conformance_static PUBLIC lamina_static)
set_target_properties(conformance PROPERTIES INSTALL_RPATH $ORIGIN)
