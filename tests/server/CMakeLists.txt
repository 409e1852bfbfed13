find_package(SQLiteCpp REQUIRED)

# Free of gRPC and the core, so that it can run under TSan.
driftfield_test(storage_test
  SOURCES peer_identity_test.cc resources_test.cc storage_test.cc store_test.cc
          ${PROJECT_SOURCE_DIR}/server/daemon/peer_identity.cc
  LIBRARIES driftfield_postgres SQLiteCpp)
# One translation unit parses GoogleMock and Eigen once.
set_target_properties(storage_test PROPERTIES UNITY_BUILD ON)
