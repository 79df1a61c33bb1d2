# A plug-in that builds on its own, against an installed Lamina.
cmake_minimum_required(VERSION 3.25)
project(lamina_npu LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(lamina 0.1 REQUIRED COMPONENTS sdk)
endif()

add_library(lamina_npu MODULE backend.cpp chip.cpp compiler.cpp)
target_link_libraries(lamina_npu PRIVATE lamina::sdk)
set_target_properties(lamina_npu PROPERTIES CXX_VISIBILITY_PRESET hidden)
