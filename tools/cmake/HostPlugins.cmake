include(GNUInstallDirs)
add_custom_target(host_plugins)

# lamina_host_plugin(<name> EXPORTS <function>...)
#
# Makes liblamina_<name>.so, the target lamina_<name>, from the sources in this folder and below. It
# exports only the functions listed, which must be marked LAMINA_API, and finds liblamina beside
# itself. It goes into lib/ of the Python package, and into the CMake package as lamina::<name>.
function(lamina_host_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "EXPORTS")
  set(target lamina_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE host_common lamina)
  add_dependencies(host_plugins ${target})

  set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  # A CMake list is separated by semicolons, as a version script's is.
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${arg_EXPORTS}; local: *; };\n")
  # A host may close the library while Lamina's handlers for forks and exiting threads remain.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--no-undefined-version,-z,nodelete ${no_undefined_symbols})
  set_target_properties(${target} PROPERTIES
    LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN EXPORT_NAME ${name})

  if(SKBUILD)
    install(TARGETS ${target} DESTINATION lamina/lib)
    return()
  endif()
  install(TARGETS ${target} EXPORT lamina_shared)
  if(TARGET lamina_python)
    set(folder ${PROJECT_BINARY_DIR}/python/lamina/lib)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${target}.so ${folder}/lib${target}.so
      SYMBOLIC)
  endif()
endfunction()
