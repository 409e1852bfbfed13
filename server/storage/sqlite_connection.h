// A thin layer over SQLiteCpp: a connection with its mutex, and the conversion of errors.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <sqlite3.h>

#include <filesystem>
#include <mutex>

#include "core/errors.h"

namespace driftfield::server::sqlite {

constexpr int kBusyMilliseconds = 60'000;

inline Error MakeLockedError() {
  return {ErrorCode::kUnavailable, "another process keeps the store's database locked"};
}

inline Error MakeDiskFullError() { return LimitExceeded("the store's disk is full"); }

inline Error ConvertSqliteError(const SQLite::Exception& failure) {
  switch (failure.getErrorCode() & 0xFF) {
    case SQLITE_FULL:
      return MakeDiskFullError();
    case SQLITE_READONLY:
      return FailedPrecondition("the store cannot be written: its files or its disk are read-only");
    case SQLITE_IOERR:
      return FailedPrecondition("the store's disk failed, or is over its quota: {}",
                                failure.what());
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return DataLoss("the store's database is corrupt: {}", failure.what());
    case SQLITE_BUSY:
      return MakeLockedError();
    default:
      return FailedPrecondition("the store failed: {}", failure.what());
  }
}

class Connection {
 public:
  explicit Connection(const std::filesystem::path& file)
      : database_(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_NOMUTEX, kBusyMilliseconds) {
    // With persistent WAL and shared-memory files, a store on a full or read-only disk can still be
    // read.
    int persist = 1;
    sqlite3_file_control(database_.getHandle(), "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
    database_.exec("PRAGMA synchronous = EXTRA; PRAGMA journal_size_limit = 8388608");
  }

  // Runs `work(database)` alone on this connection.
  template <typename Work>
  auto Run(Work work) {
    const std::lock_guard lock(mutex_);
    try {
      return work(database_);
    } catch (const SQLite::Exception& failure) {
      throw ConvertSqliteError(failure);
    }
  }

 private:
  std::mutex mutex_;
  SQLite::Database database_;
};

template <typename... Values>
SQLite::Statement Prepare(SQLite::Database& database, const char* sql, const Values&... values) {
  SQLite::Statement statement(database, sql);
  int index = 0;
  (statement.bind(++index, values), ...);
  return statement;
}

}  // namespace driftfield::server::sqlite
