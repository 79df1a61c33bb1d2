# What the plug-ins for other engines share, on Lamina's public API alone.
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(host_common STATIC ${sources})
target_include_directories(host_common PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(host_common PUBLIC fmt::fmt lamina_option_text)
