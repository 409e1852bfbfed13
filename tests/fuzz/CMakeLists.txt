# Without DRIFTFIELD_FUZZ, each program only replays the files that it is given.
add_custom_target(fuzzers)
if(DRIFTFIELD_FUZZ)
  # Comparison tracing helps to guess the constants of a format. In the numerical layers it would
  # only add a call to each loop iteration. So would UBSan's checks of each pointer in Eigen's
  # expression templates, which also lengthen the build; ASan still checks those accesses.
  foreach(layer numerics basis model regression formulas residuals diagnostics filtering estimation
          dynamics analysis)
    target_compile_options(driftfield_${layer} PRIVATE -fno-sanitize-coverage=trace-cmp
                           -fno-sanitize=null,alignment,object-size,vptr)
  endforeach()
else()
  add_library(fuzz_replay OBJECT replay.cc)
endif()

function(driftfield_fuzzer name library)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_fuzzer PRIVATE ${library})
  target_compile_definitions(${name}_fuzzer PRIVATE
    DRIFTFIELD_FUZZ_TIMEOUT_MS=$<IF:$<BOOL:${DRIFTFIELD_FUZZ}>,1000,200>)
  if(DRIFTFIELD_FUZZ)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name}_fuzzer PRIVATE fuzz_replay)
  endif()
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

driftfield_fuzzer(import Driftfield::server)
driftfield_fuzzer(request Driftfield::server)
driftfield_fuzzer(equation Driftfield::core)
driftfield_fuzzer(file driftfield_tables)
