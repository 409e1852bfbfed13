# Settings for every target of the project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# A parent project that names no build type must not get an estimator that is 50 times slower.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Most of a source file's compile time goes to the headers and templates of Eigen and gRPC, so each
# target is compiled as a few unity translation units. File-local names must be unique in a target.
option(DRIFTFIELD_UNITY_BUILD "Compile the sources of each target together" ON)
set(CMAKE_UNITY_BUILD ${DRIFTFIELD_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
if(DRIFTFIELD_UNITY_BUILD)
  # GCC takes an included source file for a header, and warns of its anonymous namespaces.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

# The hot loops are vectorised by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno
                    -fno-semantic-interposition)
