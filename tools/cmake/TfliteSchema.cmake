# Generates the TFLite reader's header from its schema. Only FlatBuffers' headers are used.

find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_program(FLATC flatc REQUIRED)

set(schema ${PROJECT_SOURCE_DIR}/src/formats/tflite/schema.fbs)
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --reflect-names --no-warnings -o ${generated} ${schema}
  DEPENDS ${schema})
add_custom_target(tflite_schema DEPENDS ${generated}/schema_generated.h)

function(lamina_use_tflite_schema target)
  add_dependencies(${target} tflite_schema)
  target_include_directories(${target} SYSTEM PRIVATE
    ${PROJECT_BINARY_DIR}/generated ${FLATBUFFERS_INCLUDE_DIR})
  # Otherwise the headers call into the library, to parse numbers that Lamina never asks for.
  target_compile_definitions(${target} PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
endfunction()

lamina_use_tflite_schema(lamina_tflite)
