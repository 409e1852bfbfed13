find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(msgpack REQUIRED)
find_package(pegtl 3 REQUIRED)
find_package(TBB REQUIRED)

# AVX-512, AVX2, NEON and scalar code. The other targets would lengthen the build for little gain,
# and the kernels keep vectors in arrays, which SVE does not allow.
add_library(driftfield_core_settings INTERFACE)
target_compile_definitions(driftfield_core_settings INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
target_include_directories(driftfield_core_settings INTERFACE include ${PROJECT_SOURCE_DIR})
target_link_libraries(driftfield_core_settings INTERFACE Eigen3::Eigen fmt::fmt hwy::hwy TBB::tbb)

add_library(driftfield_core STATIC)
add_library(Driftfield::core ALIAS driftfield_core)
target_compile_features(driftfield_core PUBLIC cxx_std_20)
target_include_directories(driftfield_core PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(driftfield_core PUBLIC Eigen3::Eigen PRIVATE fmt::fmt hwy::hwy TBB::tbb)

# Compiles one directory into the core. It may include only itself and the layers in `ARGN`, which
# must be declared before it, so there can be no cycle. tests/integration/test_layers.py checks it.
function(driftfield_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(driftfield_${name} OBJECT ${sources})
  foreach(source IN LISTS sources)
    # A Highway file includes itself once for each instruction set, so it is compiled alone.
    file(STRINGS ${source} highway_include REGEX "hwy/foreach_target.h")
    if(highway_include)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  list(TRANSFORM ARGN PREPEND driftfield_)
  target_link_libraries(driftfield_${name} PUBLIC driftfield_core_settings ${ARGN})
  target_sources(driftfield_core PRIVATE $<TARGET_OBJECTS:driftfield_${name}>)
endfunction()

driftfield_layer(numerics)
driftfield_layer(data numerics)
driftfield_layer(expression numerics)
driftfield_layer(basis expression)
driftfield_layer(model data basis)
driftfield_layer(regression basis)
driftfield_layer(formulas regression)
driftfield_layer(residuals model regression)
driftfield_layer(diagnostics residuals)
driftfield_layer(filtering model)
driftfield_layer(estimation formulas diagnostics filtering)
driftfield_layer(dynamics model)
driftfield_layer(analysis dynamics estimation)
driftfield_layer(format estimation)

# The filter's small matrices stay in registers only if its loops are unrolled completely.
set_source_files_properties(filtering/kalman_filter.cc filtering/sensitivity_step.cc PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)

target_link_libraries(driftfield_expression PRIVATE taocpp::pegtl)
target_link_libraries(driftfield_format PRIVATE msgpackc-cxx)
target_compile_definitions(driftfield_format PRIVATE MSGPACK_NO_BOOST)
