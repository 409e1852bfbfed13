add_executable(simulate_track simulate.cc)
target_compile_options(simulate_track PRIVATE -O2)

add_executable(discard_server discard_server.cc)
target_link_libraries(discard_server PRIVATE Driftfield::proto)

add_executable(client_probe client_probe.cc)
target_include_directories(client_probe PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(client_probe PRIVATE Driftfield::client Driftfield::proto)

add_custom_target(benchmarks DEPENDS simulate_track discard_server client_probe)
