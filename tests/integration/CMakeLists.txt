# Under ASan, venv/bin/python runs the tests, with the packages of build/venv. It is linked with the
# sanitizers' runtime, so that it can load the client's instrumented library. LD_PRELOAD would also
# reach every program that a test starts.
if(DRIFTFIELD_SANITIZE MATCHES address)
  find_package(Python3 REQUIRED COMPONENTS Development.Embed)
  file(CONFIGURE OUTPUT python_main.cc CONTENT [[
#include <Python.h>
// CPython does not free its memory at exit.
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }
int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
]])
  add_executable(sanitized_python ${CMAKE_CURRENT_BINARY_DIR}/python_main.cc)
  target_link_libraries(sanitized_python PRIVATE Python3::Python)
  set(venv ${PROJECT_BINARY_DIR}/venv)
  set_target_properties(sanitized_python PROPERTIES
    OUTPUT_NAME python RUNTIME_OUTPUT_DIRECTORY ${venv}/bin ENABLE_EXPORTS ON)
  file(MAKE_DIRECTORY ${venv})
  foreach(name pyvenv.cfg lib)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/build/venv/${name} ${venv}/${name} SYMBOLIC)
  endforeach()
endif()
