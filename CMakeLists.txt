cmake_minimum_required(VERSION 3.25)
project(Driftfield VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Learns the drift of a stochastic system from noisy tracks")

option(DRIFTFIELD_TESTS "Build the tests, the examples and the benchmarks" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Compiler.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/StaticGrpc.cmake)

add_subdirectory(core)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)

include(cmake/Install.cmake)

if(DRIFTFIELD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
