# The libFuzzer targets. Only the asan preset can link them; other builds list them for the linter.

add_library(fuzz_support OBJECT EXCLUDE_FROM_ALL
  c_use.cpp cache_folder.cpp choices.cpp exercise.cpp findings.cpp session_use.cpp)
# As objects, the C API also lends its conversions between the two languages' structs.
target_link_libraries(fuzz_support PUBLIC lamina c_objects)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/src)

add_library(fuzz_mutator OBJECT EXCLUDE_FROM_ALL mutator.cpp protobuf.cpp)
target_include_directories(fuzz_mutator SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
if(LAMINA_SANITIZE)
  # It is not under test, and its edges would count as progress.
  target_compile_options(fuzz_mutator PRIVATE
    -fno-sanitize=all -fno-sanitize-coverage=inline-8bit-counters,pc-table)
endif()

foreach(format c nnapi npy onnx tflite)
  add_executable(${format}_fuzzer EXCLUDE_FROM_ALL ${format}_fuzzer.cpp)
  target_link_libraries(${format}_fuzzer PRIVATE fuzz_support c_objects)
  target_link_options(${format}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

target_link_libraries(nnapi_fuzzer PRIVATE fuzz_mutator nnapi_objects)
target_link_libraries(onnx_fuzzer PRIVATE fuzz_mutator)
target_include_directories(onnx_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src/formats)
target_link_libraries(tflite_fuzzer PRIVATE fuzz_mutator)
target_include_directories(tflite_fuzzer SYSTEM PRIVATE
  ${PROJECT_BINARY_DIR}/generated ${FLATBUFFERS_INCLUDE_DIR})
target_compile_definitions(tflite_fuzzer PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
add_dependencies(tflite_fuzzer lamina_tflite)
