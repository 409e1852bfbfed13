// Opens the store that a setting names, and copies one store to another. A location is a directory
// or a postgresql:// URL.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/settings.h"
#include "server/storage/store.h"

namespace driftfield::server {

// --store, or its default.
std::string GetStoreLocation(const Settings& settings);

// `location` without its password.
std::string GetDisplayName(const std::string& location);

std::unique_ptr<Store> OpenStore(const std::string& location);

// Throws Error if an argument has a URL with a password, since other users can read a command line.
void RejectPasswordArguments(const std::vector<std::string>& arguments);

// driftd --copy-to.
void RunCopyCommand(const Settings& settings);

}  // namespace driftfield::server
