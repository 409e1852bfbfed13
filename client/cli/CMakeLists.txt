find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# These have no loop over rows, and compile faster with less optimization.
add_library(drift_frontend OBJECT
  analysis_commands.cc passage_output.cc
  arguments.cc column_roles.cc console.cc covariate_flags.cc describe_equations.cc
  describe_groups.cc describe_json.cc describe_text.cc each_table.cc
  fit_command.cc main.cc model_commands.cc parameter_flags.cc query_subcommands.cc structure_file.cc
  text_layout.cc track_subcommands.cc values.cc)
target_compile_options(drift_frontend PRIVATE -Og)
target_compile_definitions(drift_frontend PRIVATE DRIFTFIELD_VERSION="${PROJECT_VERSION}")
target_link_libraries(drift_frontend PUBLIC
  Driftfield::client Driftfield::server driftfield_report driftfield_tables
  absl::strings absl::time CLI11::CLI11 FastFloat::fast_float fmt::fmt nlohmann_json::nlohmann_json)

add_executable(drift eval_command.cc filter_commands.cc fixed_points_command.cc follow.cc
               path_commands.cc)
driftfield_link_static_grpc(drift
  driftfield_report driftfield_tables driftfield_client driftfield_server driftfield_proto)
target_link_libraries(drift PRIVATE drift_frontend)
