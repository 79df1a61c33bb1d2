# Embeds GpuAcc's kernels. Included, it adds a build step that runs this file as a script.

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(kernel ${KERNELS})
    cmake_path(GET kernel FILENAME name)
    file(READ ${kernel} text)
    string(APPEND rows "    {\"${name}\", R\"kernel(${text})kernel\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "#include \"opencl/kernels/sources.h\"

std::span<const lamina::opencl::SourceFile> lamina::opencl::source_files() {
  static constexpr SourceFile kFiles[] = {
${rows}  };
  return kFiles;
}
")
  return()
endif()

set(kernel_folder ${PROJECT_SOURCE_DIR}/src/backends/opencl/kernels)
file(GLOB kernels CONFIGURE_DEPENDS ${kernel_folder}/*.cl ${kernel_folder}/arguments.h)
set(embedded ${PROJECT_BINARY_DIR}/generated/opencl_sources.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DKERNELS=${kernels}" -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${kernels} ${CMAKE_CURRENT_LIST_FILE}
  VERBATIM)
target_sources(lamina_opencl PRIVATE ${embedded})
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
