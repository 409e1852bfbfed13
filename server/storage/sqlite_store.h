// The store as a directory that holds one SQLite database.
#pragma once

#include <filesystem>
#include <memory>

#include "server/storage/store.h"

namespace driftfield::server {

// Creates the directory and its files if they are missing, private to their owner. Throws Error,
// and changes nothing, if the store is of a newer format.
std::unique_ptr<Store> OpenSqliteStore(const std::filesystem::path& directory);

}  // namespace driftfield::server
