# Loading gRPC, Protocol Buffers and Abseil as shared libraries takes 12 ms, or half of a short
# command's time. driftd, which listens on the network, always loads them, and so gets their updates.

find_library(GRPC_STATIC_LIBRARY libgrpc++.a)
include(CMakeDependentOption)
cmake_dependent_option(DRIFTFIELD_STATIC_GRPC "Link gRPC statically into the drift command" ON
                       "GRPC_STATIC_LIBRARY; NOT SKBUILD" OFF)

# `ARGN` are the static libraries of `target` that use gRPC. The archives come before the shared
# libraries that those name, which the linker then omits.
function(driftfield_link_static_grpc target)
  if(NOT DRIFTFIELD_STATIC_GRPC)
    return()
  endif()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(GRPC REQUIRED QUIET grpc++ protobuf absl_strings absl_time)
  set(archives ${GRPC_STATIC_LIBRARIES})
  list(FILTER archives INCLUDE REGEX "^(grpc|gpr|protobuf|upb|address_sorting|absl_)")
  list(REMOVE_DUPLICATES archives)
  list(TRANSFORM archives REPLACE ".+" "-l:lib\\0.a")
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>")
  target_link_libraries(${target} PRIVATE
    -Wl,--as-needed -Wl,--start-group ${ARGN} ${archives} -Wl,--end-group)
endfunction()
