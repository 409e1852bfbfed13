find_package(FastFloat REQUIRED)
find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)

driftfield_test(tables_test SOURCES layouts_test.cc plain_number_test.cc text_files_test.cc
                times_test.cc tracks_test.cc
                LIBRARIES driftfield_tables FastFloat::fast_float fmt::fmt ZLIB::ZLIB)

driftfield_test(client_test SOURCES client_test.cc
                LIBRARIES Driftfield::client Driftfield::proto Driftfield::server)
