find_package(CLI11 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLiteCpp REQUIRED)
find_package(TBB REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto
          PATHS ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/grpc-proto REQUIRED)

# Storage and admission link neither gRPC nor the core, so their tests can run under TSan.
add_library(driftfield_storage STATIC
  resources/admission.cc resources/budget.cc resources/limits.cc resources/machine.cc
  resources/memory_watch.cc
  storage/model_file.cc storage/spool.cc storage/sqlite_files.cc storage/sqlite_store.cc
  storage/store.cc)
target_include_directories(driftfield_storage PUBLIC
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(driftfield_storage
  PUBLIC Eigen3::Eigen fmt::fmt ${XXHASH_LIBRARY} PRIVATE SQLiteCpp)

# Separate, so that the drift command does not load libpq and its dependencies at each start.
add_library(driftfield_postgres STATIC storage/postgres_connection.cc storage/postgres_store.cc)
target_link_libraries(driftfield_postgres PUBLIC driftfield_storage PostgreSQL::PostgreSQL)

# The service, which driftd puts on a socket and the drift command runs in its own process.
add_library(driftfield_server STATIC
  embedded.cc settings.cc service/analysis_calls.cc service/append_validation.cc service/batch_receiver.cc
  service/call_interceptor.cc service/catalog.cc service/queries.cc service/service.cc
  service/each_upload.cc service/filter_calls.cc service/fit_steps.cc service/labeled_tracks.cc
  service/uploads.cc)
add_library(Driftfield::server ALIAS driftfield_server)
target_link_libraries(driftfield_server
  PUBLIC driftfield_storage Driftfield::proto PRIVATE CLI11::CLI11 TBB::tbb)
# It runs once, and takes twice as long to compile when it is optimised fully.
set_source_files_properties(settings.cc PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS DRIFTFIELD_VERSION="${PROJECT_VERSION}")

# gRPC's standard health and reflection services.
set(standard_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${standard_dir})
set(standard_sources)
foreach(name grpc/health/v1/health grpc/reflection/v1alpha/reflection)
  set(outputs ${standard_dir}/${name}.pb.cc ${standard_dir}/${name}.grpc.pb.cc)
  add_custom_command(
    OUTPUT ${outputs} ${standard_dir}/${name}.pb.h ${standard_dir}/${name}.grpc.pb.h
    COMMAND protobuf::protoc -I ${GRPC_PROTO_DIR} --cpp_out=${standard_dir}
            --grpc_out=${standard_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${name}.proto)
  set_source_files_properties(${standard_dir}/${name}.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  list(APPEND standard_sources ${outputs})
endforeach()

add_executable(driftd
  daemon/access.cc daemon/address.cc daemon/log.cc daemon/main.cc daemon/metrics.cc
  daemon/peer_identity.cc daemon/reflection.cc daemon/store_commands.cc ${standard_sources})
# Its own sources run at start-up or once a call, and compile faster with less optimization.
target_compile_options(driftd PRIVATE -O1)
target_include_directories(driftd SYSTEM PRIVATE ${standard_dir})
target_link_libraries(driftd PRIVATE
  Driftfield::server driftfield_postgres nlohmann_json::nlohmann_json OpenSSL::SSL
  prometheus-cpp::pull spdlog::spdlog TBB::tbb)
