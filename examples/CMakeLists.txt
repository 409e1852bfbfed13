find_package(fmt REQUIRED)

add_executable(lorenz_demo lorenz_demo.cc)
target_link_libraries(lorenz_demo PRIVATE Driftfield::client fmt::fmt)

# The C++ example of a page is compiled straight from that page, so it cannot go stale.
function(page_example name page library)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
  set(code "${CMAKE_MATCH_1}")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "@code@" @ONLY)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

page_example(readme_example README.md Driftfield::client)
page_example(core_example docs/cpp.md Driftfield::core)
