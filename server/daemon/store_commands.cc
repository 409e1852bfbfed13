#include "server/daemon/store_commands.h"

#include <fmt/format.h>

#include "server/embedded.h"
#include "server/storage/postgres_connection.h"
#include "server/storage/postgres_store.h"
#include "server/storage/sqlite_files.h"
#include "server/storage/sqlite_store.h"

namespace driftfield::server {

std::string GetStoreLocation(const Settings& settings) {
  return settings.store.empty() ? GetDefaultStoreDirectory().string() : settings.store;
}

std::string GetDisplayName(const std::string& location) {
  if (postgres::IsUrl(location)) return postgres::ParseUrl(location).display_name;
  return location.substr(0, location.find("://"));
}

std::unique_ptr<Store> OpenStore(const std::string& location) {
  return postgres::IsUrl(location) ? OpenPostgresStore(location) : OpenSqliteStore(location);
}

void RejectPasswordArguments(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    const std::string value =
        argument.starts_with("--") ? argument.substr(argument.find('=') + 1) : argument;
    if (!postgres::IsUrl(value) || !postgres::ParseUrl(value).has_password) continue;
    throw InvalidArgument(
        "the store's URL contains a password, and other users can read a command line; give the "
        "password in PGPASSWORD or ~/.pgpass, or the whole URL in DRIFT_STORE");
  }
}

void RunCopyCommand(const Settings& settings) {
  const std::string source_location = GetStoreLocation(settings);
  // Opening a mistyped location would create a store there, and give an empty backup.
  const bool exists =
      postgres::IsUrl(source_location)
          ? HasPostgresStore(source_location)
          : std::filesystem::exists(std::filesystem::path(source_location) / kDatabaseFileName);
  if (!exists) {
    throw FailedPrecondition("there is no store at '{}'", GetDisplayName(source_location));
  }
  const std::unique_ptr<Store> source = OpenStore(source_location);
  const CopySummary summary = CopyStore(*source, *OpenStore(*settings.copy_to));
  fmt::print("copied {} {} to {}\n", summary.model_count,
             summary.model_count == 1 ? "model" : "models", GetDisplayName(*settings.copy_to));
  if (!summary.corrupt_ids.empty()) {
    throw DataLoss("these models are corrupt in the source, and so in the copy: {}",
                   fmt::join(summary.corrupt_ids, ", "));
  }
}

}  // namespace driftfield::server
