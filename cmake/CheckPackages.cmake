# pip includes this before CMake looks for a compiler. On Debian 12, it stops with the one command
# that installs what the build lacks.

cmake_host_system_information(RESULT distribution QUERY DISTRIB_ID DISTRIB_VERSION_ID)
if(distribution STREQUAL "debian;12")
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../dev missing-packages
                  OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(missing)
    # CMake does not wrap a line that starts with a space.
    message(FATAL_ERROR "Driftfield is compiled from source. Run this as root, and then pip again:\n"
                        " apt-get update && apt-get install -y --no-install-recommends ${missing}")
  endif()
endif()
