# find_package(Driftfield) gives Driftfield::client and Driftfield::core. They are static libraries,
# so a program that links to them needs what they link to.
include(CMakeFindDependencyMacro)

find_dependency(Eigen3 3.4 NO_MODULE)
find_dependency(fmt)
find_dependency(hwy)
find_dependency(TBB)
find_dependency(Protobuf)
find_dependency(gRPC CONFIG)

include(${CMAKE_CURRENT_LIST_DIR}/DriftfieldTargets.cmake)
