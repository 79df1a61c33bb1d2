lamina_host_plugin(onnxruntime_provider EXPORTS CreateEpFactories ReleaseEpFactory)
# The provider writes ONNX's messages, with the importer's list of their fields.
target_include_directories(lamina_onnxruntime_provider PRIVATE ${PROJECT_SOURCE_DIR}/src/formats)
target_include_directories(lamina_onnxruntime_provider SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
