# One program for each layer's directory.
foreach(layer numerics expression data basis regression residuals filtering estimation dynamics
        analysis format)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(sources)
    driftfield_test(${layer}_test SOURCES ${sources}
                    LIBRARIES Driftfield::core driftfield_core_settings)
  endif()
endforeach()

target_sources(analysis_test PRIVATE dynamics/known_models.cc)
target_compile_definitions(format_test PRIVATE MSGPACK_NO_BOOST)
