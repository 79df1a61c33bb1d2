find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Tests spend their time in the library, so optimising them would only lengthen the build.
add_compile_options(-O0)

get_property(folders GLOBAL PROPERTY LAMINA_FOLDERS)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(support/samples.cpp PROPERTIES
  COMPILE_DEFINITIONS LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC conformance_static GTest::gtest GTest::gmock rapidcheck)
foreach(folder ${folders})
  target_include_directories(test_support PUBLIC $<TARGET_PROPERTY:${folder},INCLUDE_DIRECTORIES>)
endforeach()

add_custom_target(native_tests)
function(lamina_test name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  add_dependencies(native_tests ${name})
endfunction()

# Each folder that holds *_test.cpp files becomes one program: backends/cpu gives backends_cpu_test.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM tests REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES tests)
foreach(folder ${tests})
  string(REPLACE "/" "_" name ${folder}_test)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  lamina_test(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main)
endforeach()

target_compile_definitions(conformance_test PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(hosts_test PRIVATE host_common)
target_link_libraries(runtime_test PRIVATE lamina_c_static)
target_link_libraries(runtime_memory_test PRIVATE lamina_c_static)

add_executable(products_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/products.cpp)
target_link_libraries(products_bench PRIVATE test_support)

add_library(instruction_counter MODULE EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/bench/instructions/counter.cpp)
add_executable(run_lamina EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/instructions/run_lamina.cpp)
target_link_libraries(run_lamina PRIVATE lamina::lamina)
add_executable(c_calls_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/c_calls.cpp)
target_compile_options(c_calls_bench PRIVATE -O2)
target_link_libraries(c_calls_bench PRIVATE lamina lamina_c)

enable_language(C)
lamina_test(nnapi_threads_test nnapi/threads.c)
target_link_libraries(nnapi_threads_test PRIVATE neuralnetworks)
# The library needs the sanitizers' C++ runtimes, which only the C++ driver links.
set_target_properties(nnapi_threads_test PROPERTIES LINKER_LANGUAGE CXX)
