find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)

# The page's files become one string in the program.
foreach(name style.css plot.js streamlines.js figures.js analysis.js covariates.js groups.js sections.js)
  file(READ page/${name} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()
configure_file(page/page.html.in page.inc @ONLY)

add_library(driftfield_report STATIC analysis_sections.cc
            comparison.cc covariate_views.cc field_views.cc group_json.cc reference_states.cc report.cc)
target_include_directories(driftfield_report PUBLIC ${PROJECT_SOURCE_DIR}
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(driftfield_report PUBLIC Driftfield::client
                      PRIVATE nlohmann_json::nlohmann_json TBB::tbb)

# It only assembles JSON, and compiles faster with less optimization.
set_source_files_properties(report.cc PROPERTIES COMPILE_OPTIONS -Og)
