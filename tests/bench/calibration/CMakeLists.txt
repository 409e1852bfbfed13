find_package(CLI11 REQUIRED)
add_executable(calibration main.cc problem.cc score.cc systems.cc traits.cc)
target_compile_options(calibration PRIVATE -O2)
target_link_libraries(calibration PRIVATE Driftfield::core driftfield_core_settings CLI11::CLI11)

add_test(NAME quick_calibration COMMAND calibration --count 150 --max-rows 20000 --tolerance 2)
