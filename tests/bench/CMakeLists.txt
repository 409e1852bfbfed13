add_subdirectory(calibration)
add_subdirectory(speed)

find_package(benchmark REQUIRED)
add_executable(kernel_bench kernel_bench.cc)
target_compile_options(kernel_bench PRIVATE -O2)
target_link_libraries(kernel_bench PRIVATE Driftfield::core benchmark::benchmark_main)
add_dependencies(benchmarks kernel_bench)
