find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)

# Each folder may use only those above it.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
lamina_folder(core LINKS fmt::fmt Threads::Threads)
target_include_directories(lamina_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
# Loading from the weight cache is mostly hashing, whose loop GCC unrolls only at this level.
set_source_files_properties(core/hash.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

lamina_folder(layers USES core)

lamina_folder(graph USES layers)

lamina_folder(formats FLAT USES graph)

lamina_folder(formats/tflite USES formats)
include(TfliteSchema)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
lamina_folder(formats/onnx USES formats)
target_include_directories(lamina_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

lamina_folder(weights USES core)
target_compile_definitions(lamina_weights PRIVATE LAMINA_VERSION="${PROJECT_VERSION}")

lamina_folder(numerics USES layers)

lamina_folder(sdk USES graph weights numerics)

lamina_folder(rewrite USES sdk)

lamina_folder(backends/reference USES sdk LINKS nlohmann_json::nlohmann_json)

lamina_folder(backends/cpu USES sdk LINKS hwy::hwy)
include(CpuKernels)

# Only OpenCL's headers are needed: the library is loaded at run time.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
lamina_folder(backends/opencl USES sdk LINKS ${CMAKE_DL_LIBS})
target_include_directories(lamina_opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
include(OpenClKernels)

lamina_folder(plan USES rewrite)

lamina_folder(runtime USES plan)

lamina_folder(api FLAT USES runtime reference cpu opencl tflite onnx LINKS ${CMAKE_DL_LIBS})
target_compile_definitions(lamina_api PRIVATE LAMINA_VERSION="${PROJECT_VERSION}")

lamina_folder(diagnosis USES api)

# These spend their time in other folders or on a device, so more would only lengthen the build.
foreach(folder diagnosis opencl)
  target_compile_options(lamina_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

get_property(folders GLOBAL PROPERTY LAMINA_FOLDERS)
lamina_libraries(lamina lamina ${folders})

# What a plug-in links to have a copy of the SDK that is its own, and shares nothing with the program.
add_library(plugin_sdk STATIC)
set(sdk_folders core layers graph weights numerics sdk)
list(TRANSFORM sdk_folders PREPEND lamina_)
target_link_libraries(plugin_sdk PRIVATE "$<BUILD_INTERFACE:${sdk_folders}>"
  "$<INSTALL_INTERFACE:fmt::fmt;Threads::Threads>")
target_include_directories(plugin_sdk PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plugin_sdk PUBLIC cxx_std_20)
target_link_options(plugin_sdk INTERFACE LINKER:--exclude-libs,ALL,-Bsymbolic)
set_target_properties(plugin_sdk PROPERTIES OUTPUT_NAME lamina_sdk EXPORT_NAME sdk)
add_library(lamina::sdk ALIAS plugin_sdk)

add_subdirectory(api/c)

# The command and the plug-ins for other engines each hold a copy, so it adds nothing to the API.
lamina_folder(api/option_text LINKS fmt::fmt)
