# Lays out the package in build/python, where tests and benchmarks import it: links to the sources
# and to the programs, the API's descriptors, and the native library.
set(package ${PROJECT_BINARY_DIR}/python/driftfield)
file(GLOB sources CONFIGURE_DEPENDS driftfield/*.py driftfield/py.typed)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/driftfield/v1/*.proto)
set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/driftd ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/drift)

file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources ITEMS ${programs})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

find_package(Protobuf REQUIRED)
add_custom_command(
  OUTPUT ${package}/api.binpb
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=${package}/api.binpb ${protos}
  DEPENDS ${protos}
  COMMENT "Describing the API for Python")

find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
add_library(driftfield_python MODULE ${native_sources})
set_target_properties(driftfield_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(driftfield_python PRIVATE
  driftfield_storage driftfield_tables absl::strings nlohmann_json::nlohmann_json)
target_link_options(driftfield_python PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

add_custom_target(python_client ALL DEPENDS ${package}/api.binpb driftfield_python)

if(SKBUILD)
  install(FILES ${package}/api.binpb DESTINATION driftfield COMPONENT python)
  install(PROGRAMS ${programs} DESTINATION driftfield COMPONENT python)
  install(TARGETS driftfield_python DESTINATION driftfield COMPONENT python)
  foreach(name drift driftd)
    install(PROGRAMS launcher.py RENAME ${name} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  endforeach()
endif()
