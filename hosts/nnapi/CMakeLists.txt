# libneuralnetworks.so: Android's Neural Networks API, on Lamina's public API alone.
include(GNUInstallDirs)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(nnapi_objects OBJECT ${sources})
target_include_directories(nnapi_objects PUBLIC include .)
target_link_libraries(nnapi_objects PUBLIC lamina fmt::fmt Threads::Threads)

add_library(neuralnetworks SHARED)
target_include_directories(neuralnetworks INTERFACE include)
target_link_libraries(neuralnetworks PRIVATE nnapi_objects)

# The header carries no export marks; the version script picks its functions.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(neuralnetworks PRIVATE LINKER:--version-script=${exports} ${no_undefined_symbols})
set_target_properties(nnapi_objects PROPERTIES CXX_VISIBILITY_PRESET default)
set_target_properties(neuralnetworks PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)

install(TARGETS neuralnetworks)
install(FILES include/NeuralNetworks.h TYPE INCLUDE)

if(LAMINA_BUILD_TESTS)
  enable_language(C)
  add_executable(nnapi_dense ${PROJECT_SOURCE_DIR}/examples/nnapi_dense.c)
  target_link_libraries(nnapi_dense PRIVATE neuralnetworks)
  set_target_properties(nnapi_dense PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endif()
