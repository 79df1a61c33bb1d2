# What `cmake --install`, CPack and a wheel put where.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(SKBUILD)
  # A wheel cannot hold links, so each library goes in once, under the name that programs ask for.
  set_target_properties(conformance PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  foreach(library lamina conformance)
    install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION lamina/lib
      RENAME $<TARGET_SONAME_FILE_NAME:${library}>)
  endforeach()
  install(TARGETS lamina_python DESTINATION lamina)
  set_target_properties(lamina_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS lamina_cli DESTINATION lamina/bin)
  install(PROGRAMS python/command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME lamina)
  if(LAMINA_BUNDLED_NOTICES)
    install(DIRECTORY ${LAMINA_BUNDLED_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
  endif()
  return()
endif()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lamina_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS lamina_cli)
install(DIRECTORY include/lamina TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

# A shared library and its static twin are imported under one name; the package's config picks one.
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)
set_target_properties(lamina_static PROPERTIES EXPORT_NAME lamina)
set_target_properties(conformance_static PROPERTIES EXPORT_NAME conformance)
target_link_libraries(lamina_static INTERFACE
  "$<INSTALL_INTERFACE:$<LINK_ONLY:fmt::fmt;hwy::hwy;Threads::Threads>>")
# A C compiler does not link the C++ runtime unless it is told to.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
target_link_libraries(lamina_c_static INTERFACE "$<INSTALL_INTERFACE:$<LINK_ONLY:${cxx_runtime}>>")
install(TARGETS lamina lamina_c conformance EXPORT lamina_shared
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS lamina_static lamina_c_static conformance_static EXPORT lamina_static
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS plugin_sdk EXPORT lamina_sdk INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT lamina_sdk NAMESPACE lamina:: DESTINATION ${config_dir})
install(EXPORT lamina_shared NAMESPACE lamina:: DESTINATION ${config_dir})
install(EXPORT lamina_static NAMESPACE lamina:: DESTINATION ${config_dir})
configure_package_config_file(tools/cmake/laminaConfig.cmake.in package/laminaConfig.cmake
  INSTALL_DESTINATION ${config_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/laminaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${config_dir})

# Its paths are relative, so that an installation can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH prefix_to_lib ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
list(TRANSFORM cxx_runtime PREPEND -l OUTPUT_VARIABLE cxx_runtime_flags)
list(JOIN cxx_runtime_flags " " cxx_runtime_flags)
configure_file(tools/cmake/lamina-c.pc.in lamina-c.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lamina-c.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Lamina project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The lamina command, libraries, headers and CMake package.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, libhwy-dev")
  include(CPack)
endif()
