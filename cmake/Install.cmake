# What `cmake --install` lays down, and the Debian package of it.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(SKBUILD)  # client/python/CMakeLists.txt lays out the wheel.
  return()
endif()

install(TARGETS driftd drift)

foreach(library core proto client)
  set_target_properties(driftfield_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS driftfield_${library} EXPORT Driftfield
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY core/include/ client/include/ TYPE INCLUDE)
install(DIRECTORY proto/driftfield DESTINATION ${CMAKE_INSTALL_DATADIR}/driftfield/proto)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Driftfield)
install(EXPORT Driftfield NAMESPACE Driftfield:: FILE DriftfieldTargets.cmake
        DESTINATION ${config_dir})
write_basic_package_version_file(DriftfieldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/DriftfieldConfig.cmake ${PROJECT_BINARY_DIR}/DriftfieldConfigVersion.cmake
        DESTINATION ${config_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "Driftfield")
  set(CPACK_PACKAGE_DESCRIPTION "The server driftd, the command drift, and the C++ libraries.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # Only a program that links to the libraries needs these.
  string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS libeigen3-dev libfmt-dev libhwy-dev libtbb-dev
         libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc pkgconf)
  include(CPack)
endif()
