# Checked builds. docs/checks.md has the commands.

set(DRIFTFIELD_SANITIZE "" CACHE STRING "Sanitizers for all targets: address,undefined or thread")
option(DRIFTFIELD_FUZZ "Link the fuzzers with libFuzzer, which needs Clang" OFF)

if(DRIFTFIELD_SANITIZE)
  # Eigen 3.4 adds offsets to the null pointer of an empty matrix, and never reads there.
  add_compile_options(-fsanitize=${DRIFTFIELD_SANITIZE} -fno-sanitize=pointer-overflow
                      -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -O1)
  add_link_options(-fsanitize=${DRIFTFIELD_SANITIZE})
endif()

if(DRIFTFIELD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
