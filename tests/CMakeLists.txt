find_package(GTest REQUIRED)

# Tests and their helpers are not hot, and compile twice as fast like this.
add_compile_options(-O1)

# Test files reuse the names of their helpers, so a program must opt in to a unity build.
set(CMAKE_UNITY_BUILD OFF)

# One GoogleTest program, run as one CTest test.
function(driftfield_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(integration)
add_subdirectory(fuzz)
add_subdirectory(bench)
