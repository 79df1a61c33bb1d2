# How CpuAcc's files of kernels are compiled.

get_target_property(sources lamina_cpu SOURCES)
foreach(source ${sources})
  file(STRINGS ${source} includes_itself REGEX "^#define HWY_TARGET_INCLUDE")
  if(includes_itself)
    list(APPEND kernel_files ${source})
  endif()
endforeach()

# On Arm one set of kernels serves every processor already.
if(LAMINA_THIS_PROCESSOR_ONLY AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
    OUTPUT_VARIABLE features)
  if(features MATCHES __AVX512BW__)
    set(only_set LAMINA_ONLY_AVX512)
  elseif(features MATCHES __AVX2__)
    set(only_set LAMINA_ONLY_AVX2)
  endif()
endif()

if(only_set)
  target_compile_definitions(lamina_cpu PRIVATE ${only_set})
else()
  # Each includes itself once for every instruction set, which a batch of files cannot do.
  set_source_files_properties(${kernel_files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

# The compiler vectorises these loops only if it may convert a float whose result is not used.
set_source_files_properties(backends/cpu/simd/cast.cpp backends/cpu/simd/integers.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
