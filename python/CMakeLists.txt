# The Python package. A wheel's build requires it; any other build makes it, in python/lamina of the
# build folder, if the checkout's .venv has nanobind.

if(NOT SKBUILD)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Builds the package")
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT nanobind_ROOT)
    message(STATUS "Leaving out the Python package: found no nanobind in ${Python_EXECUTABLE}")
    return()
  endif()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/lamina)
file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(lamina_python NB_DOMAIN lamina NB_SUPPRESS_WARNINGS NOMINSIZE STABLE_ABI ${sources})
target_link_libraries(lamina_python PRIVATE lamina Python::NumPy)
set_target_properties(lamina_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

# Links, so that an edit to a Python file needs no build.
file(GLOB old_links ${package}/*.py ${package}/*.pyi)
file(REMOVE ${package}/py.typed ${old_links})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lamina lamina/*.*)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lamina/${file} ${package}/${file} SYMBOLIC)
endforeach()
