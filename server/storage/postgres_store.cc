#include "server/storage/postgres_store.h"

#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>

#include "core/errors.h"
#include "server/storage/postgres_connection.h"

namespace driftfield::server {
namespace {

using namespace std::chrono_literals;
using postgres::Bytes;
using postgres::Connection;
using postgres::ConnectionPool;
using postgres::Result;

// Every call starts with a lookup, so this bounds the time to detect an unresponsive database.
constexpr std::chrono::seconds kLookupTimeout = 3s;
constexpr std::chrono::seconds kTransferTimeout = 60s;
constexpr int kConnectionsPerPool = 4;

// driftfield_store has one row. Its model_count makes the limit on models an O(1) check. Files are
// stored uncompressed, since they consist mostly of doubles.
constexpr const char* kSchema = R"(
  CREATE TABLE driftfield_store (format bigint NOT NULL, model_count bigint NOT NULL);
  INSERT INTO driftfield_store VALUES (1, 0);
  CREATE SEQUENCE driftfield_versions MINVALUE 0 START 0;
  SELECT nextval('driftfield_versions');
  CREATE TABLE driftfield_models (
    id text COLLATE "C" PRIMARY KEY, dimension bigint NOT NULL, row_count bigint NOT NULL,
    method bigint NOT NULL, version bigint NOT NULL, size_bytes bigint NOT NULL,
    create_time bigint NOT NULL, update_time bigint NOT NULL, file bytea NOT NULL);
  ALTER TABLE driftfield_models ALTER file SET STORAGE EXTERNAL;
  CREATE TABLE driftfield_requests (
    id text COLLATE "C" REFERENCES driftfield_models ON DELETE CASCADE, request_id bytea,
    digest bigint NOT NULL, version bigint NOT NULL, PRIMARY KEY (id, request_id));
)";

// The columns of driftfield_models, in order.
ModelInfo ReadModelInfo(const Result& result, int row) {
  return {.id = result.GetString(row, 0),
          .dimension = result.GetInteger(row, 1),
          .rows = result.GetInteger(row, 2),
          .method = static_cast<Method>(result.GetInteger(row, 3)),
          .version = result.GetInteger(row, 4),
          .size_bytes = result.GetInteger(row, 5),
          .create_time = result.GetInteger(row, 6),
          .update_time = result.GetInteger(row, 7)};
}

std::optional<std::int64_t> ReadOptionalInteger(const Result& result) {
  if (result.row_count() == 0) return std::nullopt;
  return result.GetInteger(0, 0);
}

bool HasSchema(Connection& connection) {
  const Result tables = connection.Execute(
      "SELECT FROM pg_class WHERE relname = 'driftfield_store' AND pg_table_is_visible(oid)");
  return tables.row_count() > 0;
}

// Returns the store's format.
std::int64_t CreateSchemaIfMissing(Connection& connection) {
  // Replicas may start concurrently. Locks with two keys cannot collide with those of models.
  connection.ExecuteScript("BEGIN; SELECT pg_advisory_xact_lock(1148348020, 0)");
  if (!HasSchema(connection)) connection.ExecuteScript(kSchema);
  connection.ExecuteScript("COMMIT");
  return connection.Execute("SELECT format FROM driftfield_store").GetInteger(0, 0);
}

// Returns false if the ID exists.
bool InsertModel(Connection& connection, const ModelInfo& info, std::string_view file) {
  const Result inserted = connection.Execute(
      "INSERT INTO driftfield_models VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) "
      "ON CONFLICT DO NOTHING RETURNING version",
      {info.id, info.dimension, info.rows, static_cast<std::int64_t>(info.method), info.version,
       info.size_bytes, info.create_time, info.update_time, Bytes{file}});
  return inserted.row_count() > 0;
}

// Compare-and-swap: after waiting for a concurrent writer of the row, UPDATE evaluates its WHERE
// clause again. Returns the model's create_time, or nothing if the version differs.
std::optional<std::int64_t> UpdateModel(Connection& connection, const ModelInfo& info,
                                        std::string_view file, std::int64_t expected_version) {
  return ReadOptionalInteger(connection.Execute(
      "UPDATE driftfield_models SET (dimension, row_count, method, version, size_bytes, "
      "update_time, file) = ($2, $3, $4, $5, $6, $7, $8) WHERE id = $1 AND version = $9 "
      "RETURNING create_time",
      {info.id, info.dimension, info.rows, static_cast<std::int64_t>(info.method), info.version,
       info.size_bytes, info.update_time, Bytes{file}, expected_version}));
}

void InsertIdempotencyRecord(Connection& connection, const std::string& id,
                             const IdempotencyRecord& record) {
  connection.Execute(
      "INSERT INTO driftfield_requests VALUES ($1, $2, $3, $4) "
      "ON CONFLICT (id, request_id) DO UPDATE SET digest = $3, version = $4",
      {id, Bytes{record.request_id}, static_cast<std::int64_t>(record.digest), record.version});
}

// Returns the new count. This locks the store's one row until the commit, so it comes last.
std::int64_t AddToModelCount(Connection& connection, std::int64_t change) {
  return connection
      .Execute("UPDATE driftfield_store SET model_count = model_count + $1 RETURNING model_count",
               {change})
      .GetInteger(0, 0);
}

std::int64_t ReadLastVersion(Connection& connection) {
  return connection.Execute("SELECT last_value FROM driftfield_versions").GetInteger(0, 0);
}

// Session-level advisory locks. One connection holds all those of a replica, so that long fits
// need no connection each. They are reentrant within a session, so a set excludes local threads.
// After an error the session is closed, which releases all its locks. Thread-safe.
class AdvisoryLocks {
 public:
  explicit AdvisoryLocks(std::string url) : url_(std::move(url)) {}

  bool TryLock(std::int64_t key) {
    // With a timeout, so that calls do not queue behind reconnections to an unresponsive database.
    const std::unique_lock lock(mutex_, std::chrono::system_clock::now() + kLookupTimeout);
    if (!lock) throw Error(ErrorCode::kUnavailable, "the store's database does not grant locks");
    if (local_keys_.contains(key)) return false;
    if (!session_ || !session_->IsReusable()) session_.emplace(url_, kLookupTimeout);
    if (Execute("SELECT WHERE pg_try_advisory_lock($1)", key).row_count() == 0) return false;
    local_keys_.insert(key);
    return true;
  }

  void Unlock(std::int64_t key) {
    const std::lock_guard lock(mutex_);
    local_keys_.erase(key);
    try {
      if (session_) Execute("SELECT pg_advisory_unlock($1)", key);
    } catch (const Error&) {
      return;  // Closing the session has released the lock.
    }
  }

 private:
  Result Execute(const char* sql, std::int64_t key) {
    try {
      return session_->Execute(sql, {key});
    } catch (...) {
      session_.reset();
      throw;
    }
  }

  const std::string url_;
  std::timed_mutex mutex_;  // Guards all below.
  std::optional<Connection> session_;
  std::unordered_set<std::int64_t> local_keys_;
};

class AdvisoryLock final : public Store::WriteLock {
 public:
  AdvisoryLock(AdvisoryLocks& locks, const std::string& id, const Poll& poll)
      : locks_(locks), key_(static_cast<std::int64_t>(XXH3_64bits(id.data(), id.size()))) {
    for (auto backoff = 2ms; !locks_.TryLock(key_); backoff = std::min(2 * backoff, 20ms)) {
      poll();
      std::this_thread::sleep_for(backoff);
    }
  }
  ~AdvisoryLock() override { locks_.Unlock(key_); }

 private:
  AdvisoryLocks& locks_;
  const std::int64_t key_;
};

class PostgresStore final : public Store {
 public:
  explicit PostgresStore(const std::string& url)
      : lookups_(url, kConnectionsPerPool, kLookupTimeout),
        transfers_(url, kConnectionsPerPool, kTransferTimeout),
        locks_(url) {
    CheckFormat(transfers_.Run(CreateSchemaIfMissing));
  }

  std::optional<std::int64_t> GetVersion(const std::string& id) override {
    return ReadOptionalInteger(
        lookups_.Execute("SELECT version FROM driftfield_models WHERE id = $1", {id}));
  }

  std::int64_t GetLastVersion() override { return lookups_.Run(ReadLastVersion); }

  std::optional<StoredModel> Load(const std::string& id) override {
    const Result result = transfers_.Execute("SELECT * FROM driftfield_models WHERE id = $1", {id});
    if (result.row_count() == 0) return std::nullopt;
    return StoredModel{ReadModelInfo(result, 0), result.GetString(0, 8)};
  }

  std::vector<ModelInfo> List(const std::string& after, int count) override {
    const Result result = lookups_.Execute(
        "SELECT id, dimension, row_count, method, version, size_bytes, create_time, update_time "
        "FROM driftfield_models WHERE id > $1 ORDER BY id LIMIT $2",
        {after, count});
    std::vector<ModelInfo> models(result.row_count());
    for (int row = 0; row < result.row_count(); ++row) models[row] = ReadModelInfo(result, row);
    return models;
  }

  std::int64_t CountModels() override {
    return lookups_.Execute("SELECT model_count FROM driftfield_store").GetInteger(0, 0);
  }

  std::optional<std::uint64_t> FindRequestDigest(const std::string& id,
                                                 const std::string& request_id) override {
    return ReadOptionalInteger(
        lookups_.Execute("SELECT digest FROM driftfield_requests WHERE id = $1 AND request_id = $2",
                         {id, Bytes{request_id}}));
  }

  std::vector<IdempotencyRecord> ListIdempotencyRecords(const std::string& id) override {
    const Result result = transfers_.Execute(
        "SELECT request_id, digest, version FROM driftfield_requests WHERE id = $1", {id});
    std::vector<IdempotencyRecord> records(result.row_count());
    for (int row = 0; row < result.row_count(); ++row) {
      records[row] = {result.GetString(row, 0),
                      static_cast<std::uint64_t>(result.GetInteger(row, 1)),
                      result.GetInteger(row, 2)};
    }
    return records;
  }

  std::unique_ptr<WriteLock> Lock(const std::string& id, const Poll& poll) override {
    return std::make_unique<AdvisoryLock>(locks_, id, poll);
  }

  ModelInfo Put(const WriteRequest& request) override {
    return transfers_.Run([&](Connection& connection) {
      connection.ExecuteScript("BEGIN");
      // The database's clock is the same for all replicas.
      const Result stamp = connection.Execute(
          "SELECT nextval('driftfield_versions'), (extract(epoch FROM now()) * 1e6)::bigint");
      ModelInfo info = request.info;
      info.version = stamp.GetInteger(0, 0);
      info.create_time = info.update_time = stamp.GetInteger(0, 1);
      info.size_bytes = std::ssize(request.file);
      if (request.expected_version) {
        const auto create_time =
            UpdateModel(connection, info, request.file, *request.expected_version);
        if (!create_time) throw MakeVersionConflictError(info.id);
        info.create_time = *create_time;
      } else if (!InsertModel(connection, info, request.file)) {
        throw MakeVersionConflictError(info.id);
      }
      if (const auto& record = request.idempotency_record; !record.request_id.empty()) {
        InsertIdempotencyRecord(connection, info.id,
                                {record.request_id, record.digest, info.version});
        connection.Execute(
            "DELETE FROM driftfield_requests WHERE id = $1 AND version <= (SELECT version "
            "FROM driftfield_requests WHERE id = $1 ORDER BY version DESC LIMIT 1 OFFSET $2)",
            {info.id, kMaxIdempotencyRecords});
      }
      if (!request.expected_version) {
        CheckModelCount(AddToModelCount(connection, 1), request.max_models);
      }
      connection.ExecuteScript("COMMIT");
      return info;
    });
  }

  bool Delete(const std::string& id) override {
    const Result updated = transfers_.Execute(
        "WITH deleted AS (DELETE FROM driftfield_models WHERE id = $1 RETURNING id) "
        "UPDATE driftfield_store SET model_count = model_count - 1 FROM deleted RETURNING id",
        {id});
    return updated.row_count() > 0;
  }

  void Restore(const std::function<std::optional<ModelBackup>()>& read_next,
               std::int64_t last_version) override {
    transfers_.Run([&](Connection& connection) {
      // This changes no setting, but it blocks nextval, and so every Put, until the commit.
      connection.ExecuteScript("BEGIN; ALTER SEQUENCE driftfield_versions MINVALUE 0");
      CheckNeverWritten(ReadLastVersion(connection));
      std::int64_t model_count = 0;
      for (; const std::optional<ModelBackup> backup = read_next(); ++model_count) {
        const ModelInfo& info = backup->model.info;
        InsertModel(connection, info, backup->model.file);
        for (const IdempotencyRecord& record : backup->idempotency_records) {
          InsertIdempotencyRecord(connection, info.id, record);
        }
        last_version = std::max(last_version, info.version);
      }
      AddToModelCount(connection, model_count);
      connection.Execute("SELECT setval('driftfield_versions', $1)", {last_version});
      connection.ExecuteScript("COMMIT");
      return model_count;
    });
  }

 private:
  // Two pools, so that loads and writes do not delay an evaluation's check of the version.
  ConnectionPool lookups_;
  ConnectionPool transfers_;
  AdvisoryLocks locks_;
};

}  // namespace

std::unique_ptr<Store> OpenPostgresStore(const std::string& url) {
  const std::string display_name = postgres::ParseUrl(url).display_name;
  try {
    return std::make_unique<PostgresStore>(url);
  } catch (const Error& error) {
    throw MakeOpenError(display_name, error);
  }
}

bool HasPostgresStore(const std::string& url) {
  const std::string display_name = postgres::ParseUrl(url).display_name;
  try {
    Connection connection(url, kLookupTimeout);
    return HasSchema(connection);
  } catch (const Error& error) {
    throw MakeOpenError(display_name, error);
  }
}

}  // namespace driftfield::server
