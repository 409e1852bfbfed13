// The files in the directory of a SQLite store: their creation, their modes and the lock file.
#pragma once

#include <filesystem>
#include <string_view>

#include "server/storage/file.h"
#include "server/storage/store.h"

namespace driftfield::server {

constexpr std::string_view kDatabaseFileName = "models.db";

// Creates the directory and an empty database if they are missing, and makes the files private.
void PrepareStoreFiles(const std::filesystem::path& directory);

// A write-ahead log needs memory that all users share, so two hosts would corrupt it. That is
// typical of home directories on clusters.
bool IsOnNetworkFileSystem(const std::filesystem::path& directory);

// Locks one byte of the store's lock file, at an offset that is the hash of `key`. The lock belongs
// to the open file, so it holds between threads as it does between processes.
class ByteLock final : public Store::WriteLock {
 public:
  ByteLock(const std::filesystem::path& directory, std::string_view key, const Poll& poll);

 private:
  File file_;
};

}  // namespace driftfield::server
