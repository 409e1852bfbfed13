// The store as tables in a PostgreSQL database, which any number of replicas can serve.
#pragma once

#include <memory>
#include <string>

#include "server/storage/store.h"

namespace driftfield::server {

// `url` is a libpq connection URL. Creates the tables if they are missing. Throws Error, and
// changes nothing, if they have a newer format. No message contains the password.
std::unique_ptr<Store> OpenPostgresStore(const std::string& url);

// Whether the database has those tables.
bool HasPostgresStore(const std::string& url);

}  // namespace driftfield::server
