# The flags for LAMINA_SANITIZE.

if(NOT LAMINA_SANITIZE)
  # A sanitizer's runtime is linked into programs only, so libraries must leave its symbols open.
  set(no_undefined_symbols LINKER:--no-undefined)
  return()
endif()

set(flags -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=${LAMINA_SANITIZE})
if(LAMINA_SANITIZE STREQUAL address)
  # The fuzzers share this build, so it counts edges too. Their mutators know the formats, and have
  # no use for the far slower tracing of comparisons.
  list(APPEND flags -fsanitize=undefined -fno-sanitize-recover=all
    -fsanitize-coverage=inline-8bit-counters,pc-table)
  # Checks the indexes of spans and vectors, which may be wrong and still hit allocated memory.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
add_compile_options(${flags})
add_link_options(${flags})
