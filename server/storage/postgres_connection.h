// A thin layer over libpq: URLs, prepared statements with timeouts, and a pool of connections.
#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "server/resources/budget.h"

namespace driftfield::server::postgres {

// Whether `location` starts with postgresql:// or postgres://.
bool IsUrl(std::string_view location);

struct UrlSummary {
  std::string display_name;  // The user, host, port and database only, so it is safe to log.
  bool has_password = false;
};

// Throws Error if `url` is invalid. The message quotes no part of it.
UrlSummary ParseUrl(const std::string& url);

// A bytea parameter, which may contain NUL bytes.
struct Bytes {
  std::string_view value;
};

using Parameter = std::variant<std::int64_t, std::string_view, Bytes>;

// Rows in PostgreSQL's binary format.
class Result {
 public:
  explicit Result(PGresult* result) : result_(result, PQclear) {}

  int row_count() const { return PQntuples(result_.get()); }
  std::int64_t GetInteger(int row, int column) const;  // Of a bigint column.
  std::string GetString(int row, int column) const;    // Of a text or bytea column.

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

// Not thread-safe. Failures throw Error, with kUnavailable if a retry may succeed.
class Connection {
 public:
  // A statement fails when the socket has been inactive for `timeout`.
  Connection(const std::string& url, std::chrono::seconds timeout);

  // Runs one statement, which is prepared on its first use. `sql` must be a string constant.
  Result Execute(const char* sql, std::initializer_list<Parameter> parameters = {});

  // Runs statements that have no parameters.
  void ExecuteScript(const char* sql);

  // False if it is broken, closed by the server, or left in a statement or a transaction, or if
  // a large transfer has grown its buffers.
  bool IsReusable() const;

 private:
  Result ReadResult(int send_status);
  void WaitForSocket(short events);
  [[noreturn]] void ThrowConnectionError() const;

  const std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
  const std::chrono::seconds timeout_;
  std::unordered_map<const char*, std::string> statement_names_;
  bool has_large_buffer_ = false;  // libpq never shrinks its buffers.
};

// Opens up to `size` connections, on demand. Thread-safe.
class ConnectionPool {
 public:
  // `timeout` limits both the wait for a free connection and each statement.
  ConnectionPool(std::string url, int size, std::chrono::seconds timeout);

  // Returns `work(connection)`. After an exception the connection is closed, which rolls back its
  // transaction.
  template <typename Work>
  auto Run(Work work) {
    const Lease slot = AcquireSlot();
    std::unique_ptr<Connection> connection = TakeConnection();
    auto result = work(*connection);
    ReturnConnection(std::move(connection));
    return result;
  }

  Result Execute(const char* sql, std::initializer_list<Parameter> parameters = {}) {
    return Run([&](Connection& connection) { return connection.Execute(sql, parameters); });
  }

 private:
  Lease AcquireSlot();
  std::unique_ptr<Connection> TakeConnection();
  void ReturnConnection(std::unique_ptr<Connection> connection);

  const std::string url_;
  const std::chrono::seconds timeout_;
  Budget slots_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;  // Guarded by mutex_.
};

}  // namespace driftfield::server::postgres
