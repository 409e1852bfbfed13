find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(fmt REQUIRED)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
set(protos)
set(generated)
foreach(name common groups model fit uncertainty dynamics analysis filtering service)
  list(APPEND protos ${CMAKE_CURRENT_SOURCE_DIR}/driftfield/v1/${name}.proto)
  list(APPEND generated ${generated_dir}/driftfield/v1/${name}.pb.cc
                        ${generated_dir}/driftfield/v1/${name}.pb.h)
endforeach()
list(APPEND generated ${generated_dir}/driftfield/v1/service.grpc.pb.cc
                      ${generated_dir}/driftfield/v1/service.grpc.pb.h)

add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir} ${protos}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out=${generated_dir}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${CMAKE_CURRENT_SOURCE_DIR}/driftfield/v1/service.proto
  DEPENDS ${protos}
  COMMENT "Generating the messages and the service")

# The generated code, and the conversions between it and the core's types.
add_library(driftfield_proto STATIC ${generated} convert.cc convert_analysis.cc convert_dynamics.cc
            convert_formulas.cc convert_groups.cc convert_matrices.cc status.cc)
# Each file of messages defines static variables of the same names.
set(message_sources ${generated})
list(FILTER message_sources EXCLUDE REGEX "\\.grpc\\.pb\\.")
set_source_files_properties(${message_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(Driftfield::proto ALIAS driftfield_proto)
target_include_directories(driftfield_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
target_link_libraries(driftfield_proto
  PUBLIC Driftfield::core gRPC::grpc++ protobuf::libprotobuf PRIVATE fmt::fmt)
