find_package(absl REQUIRED)
find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)

add_library(driftfield_tables STATIC
  branches.cc cells.cc column_finder.cc column_rules.cc columns.cc covariate_columns.cc
  csv_writer.cc dialect.cc error_columns.cc
  grace.cc header.cc input.cc layout.cc loaded_tracks.cc npy_table.cc order.cc points.cc records.cc rounding.cc
  row_order.cc row_parser.cc row_source.cc sentinel_values.cc table.cc text.cc text_table.cc
  time_columns.cc time_fields.cc tracks.cc)
target_link_libraries(driftfield_tables
  PUBLIC Driftfield::core
  PRIVATE absl::flat_hash_map absl::strings absl::time FastFloat::fast_float fmt::fmt TBB::tbb ZLIB::ZLIB)
