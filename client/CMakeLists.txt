find_package(fmt REQUIRED)

add_library(driftfield_client STATIC
  cpp/analysis.cc cpp/connection.cc cpp/filtering.cc cpp/fit.cc cpp/models.cc cpp/output_file.cc cpp/queries.cc)
add_library(Driftfield::client ALIAS driftfield_client)
target_include_directories(driftfield_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(driftfield_client PUBLIC Driftfield::core PRIVATE Driftfield::proto fmt::fmt)

add_subdirectory(tables)
add_subdirectory(cli)
add_subdirectory(python)
add_subdirectory(report)
