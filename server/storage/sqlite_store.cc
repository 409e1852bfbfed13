#include "server/storage/sqlite_store.h"

#include <chrono>
#include <utility>

#include "server/storage/sqlite_connection.h"
#include "server/storage/sqlite_files.h"

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;
using namespace sqlite;

constexpr int kApplicationId = 0x44726674;  // "Drft".
constexpr int kPageBytes = 8192;
constexpr std::uintmax_t kReservedBytes = 1 << 20;
constexpr int kReaderWaitMilliseconds = 10'000;  // Of a checkpoint.
constexpr int kPagesPerVacuumStep = 32;          // A step's log fits in kReservedBytes.

// A model's version is the key of its file, and AUTOINCREMENT never gives a key twice. Files have
// a table of their own, so that corruption of one does not affect the list of models.
constexpr const char* kSchema = R"(
  CREATE TABLE files (version INTEGER PRIMARY KEY AUTOINCREMENT, bytes BLOB NOT NULL);
  CREATE TABLE models (
    id TEXT PRIMARY KEY, dimension INTEGER NOT NULL, row_count INTEGER NOT NULL,
    method INTEGER NOT NULL, version INTEGER NOT NULL, size_bytes INTEGER NOT NULL,
    create_time INTEGER NOT NULL, update_time INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE receipts (
    id TEXT, request_id TEXT, digest INTEGER NOT NULL, version INTEGER NOT NULL,
    PRIMARY KEY (id, request_id)) WITHOUT ROWID;
)";

ModelInfo ReadInfo(const SQLite::Statement& row) {
  return {.id = row.getColumn("id").getString(),
          .dimension = row.getColumn("dimension").getInt64(),
          .rows = row.getColumn("row_count").getInt64(),
          .method = static_cast<Method>(row.getColumn("method").getInt()),
          .version = row.getColumn("version").getInt64(),
          .size_bytes = row.getColumn("size_bytes").getInt64(),
          .create_time = row.getColumn("create_time").getInt64(),
          .update_time = row.getColumn("update_time").getInt64()};
}

// Returns false for a database that is still empty.
bool HasKnownFormat(SQLite::Database& database) {
  auto header = Prepare(database,
                        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                        "FROM pragma_application_id, pragma_user_version");
  header.executeStep();
  const int application = header.getColumn(0), format = header.getColumn(1);
  if (application == 0 && header.getColumn(2).getInt() == 0) return false;
  if (application != kApplicationId) throw FailedPrecondition("its database is not Driftfield's");
  CheckFormat(format);
  return true;
}

void CreateSchema(SQLite::Database& database, const fs::path& directory) {
  database.exec(fmt::format("PRAGMA page_size = {}; PRAGMA auto_vacuum = INCREMENTAL", kPageBytes));
  if (!IsOnNetworkFileSystem(directory)) database.exec("PRAGMA journal_mode = WAL");
  SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
  database.exec(kSchema);
  database.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId,
                            kStoreFormat));
  transaction.commit();
}

std::int64_t ReadInteger(SQLite::Database& database, const char* sql) {
  return database.execAndGet(sql).getInt64();
}

std::int64_t ReadLastVersion(SQLite::Database& database) {
  return ReadInteger(database, "SELECT coalesce(max(seq), 0) FROM sqlite_sequence");
}

std::int64_t ReadModelCount(SQLite::Database& database) {
  return ReadInteger(database, "SELECT count(*) FROM models");
}

std::optional<ModelInfo> FindModel(SQLite::Database& database, const std::string& id) {
  auto row = Prepare(database, "SELECT * FROM models WHERE id = ?", id);
  if (!row.executeStep()) return std::nullopt;
  return ReadInfo(row);
}

void InsertModel(SQLite::Database& database, const ModelInfo& info, std::string_view file) {
  auto insert = Prepare(database, "INSERT INTO files VALUES (?, ?)", info.version);
  insert.bindNoCopy(2, file.data(), static_cast<int>(file.size()));
  insert.exec();
  Prepare(database, "REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, ?, ?)", info.id, info.dimension,
          info.rows, static_cast<int>(info.method), info.version, info.size_bytes, info.create_time,
          info.update_time)
      .exec();
}

void InsertIdempotencyRecord(SQLite::Database& database, const std::string& id,
                             const IdempotencyRecord& record) {
  Prepare(database, "REPLACE INTO receipts VALUES (?, ?, ?, ?)", id, record.request_id,
          static_cast<std::int64_t>(record.digest), record.version)
      .exec();
}

// With `zero_pages`, the file's pages are overwritten with zeros, which takes as much log space.
void DeleteFile(SQLite::Database& database, std::int64_t version, bool zero_pages) {
  database.exec(zero_pages ? "PRAGMA secure_delete = ON" : "PRAGMA secure_delete = FAST");
  Prepare(database, "DELETE FROM files WHERE version = ?", version).exec();
}

// Copies the log into the database and empties it. Fails if a reader still needs it after
// `wait_milliseconds`.
bool TruncateLog(SQLite::Database& database, int wait_milliseconds) {
  database.setBusyTimeout(wait_milliseconds);
  const int status = sqlite3_wal_checkpoint_v2(database.getHandle(), "main",
                                               SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  database.setBusyTimeout(kBusyMilliseconds);
  return status == SQLITE_OK;
}

class SqliteStore final : public Store {
  // SQLite 3.7.0 to 3.51.2 can lose a commit that resets the log just as another connection starts
  // a checkpoint (the "WAL-reset bug"). So every write and checkpoint holds one store-wide lock.
  template <typename Work>
  auto RunWrite(Work work) {
    return writer_.Run([&](SQLite::Database& database) {
      const auto deadline =
          std::chrono::steady_clock::now() + std::chrono::milliseconds(kBusyMilliseconds);
      const ByteLock lock(directory_, /*key=*/"", [&] {
        if (std::chrono::steady_clock::now() > deadline) throw MakeLockedError();
      });
      return work(database);
    });
  }

 public:
  explicit SqliteStore(fs::path directory)
      : directory_(std::move(directory)),
        writer_(directory_ / kDatabaseFileName),
        reader_(directory_ / kDatabaseFileName),
        versions_(directory_ / kDatabaseFileName) {
    if (!writer_.Run(HasKnownFormat)) {
      RunWrite([&](SQLite::Database& database) {
        if (!HasKnownFormat(database)) CreateSchema(database, directory_);
      });
    }
    versions_.Run([&](SQLite::Database& database) {
      select_version_.emplace(database, "SELECT version FROM models WHERE id = ?");
    });
  }

  std::int64_t GetLastVersion() override { return reader_.Run(ReadLastVersion); }

  std::optional<std::int64_t> GetVersion(const std::string& id) override {
    return versions_.Run([&](SQLite::Database&) {
      std::optional<std::int64_t> version;
      select_version_->tryReset();
      select_version_->bind(1, id);
      // Stepping to the end closes the read transaction.
      while (select_version_->executeStep()) version = select_version_->getColumn(0).getInt64();
      return version;
    });
  }

  std::optional<StoredModel> Load(const std::string& id) override {
    return reader_.Run([&](SQLite::Database& database) -> std::optional<StoredModel> {
      auto row = Prepare(database,
                         "SELECT * FROM models LEFT JOIN files USING (version) WHERE id = ?", id);
      if (!row.executeStep()) return std::nullopt;
      return StoredModel{ReadInfo(row), row.getColumn("bytes").getString()};
    });
  }

  std::vector<ModelInfo> List(const std::string& after, int count) override {
    return reader_.Run([&](SQLite::Database& database) {
      std::vector<ModelInfo> models;
      auto rows =
          Prepare(database, "SELECT * FROM models WHERE id > ? ORDER BY id LIMIT ?", after, count);
      while (rows.executeStep()) models.push_back(ReadInfo(rows));
      return models;
    });
  }

  std::int64_t CountModels() override { return reader_.Run(ReadModelCount); }

  std::optional<std::uint64_t> FindRequestDigest(const std::string& id,
                                                 const std::string& request_id) override {
    return reader_.Run([&](SQLite::Database& database) -> std::optional<std::uint64_t> {
      auto row = Prepare(database, "SELECT digest FROM receipts WHERE id = ? AND request_id = ?",
                         id, request_id);
      if (!row.executeStep()) return std::nullopt;
      return row.getColumn(0).getInt64();
    });
  }

  std::vector<IdempotencyRecord> ListIdempotencyRecords(const std::string& id) override {
    return reader_.Run([&](SQLite::Database& database) {
      std::vector<IdempotencyRecord> records;
      auto rows =
          Prepare(database, "SELECT request_id, digest, version FROM receipts WHERE id = ?", id);
      while (rows.executeStep()) {
        records.push_back({rows.getColumn(0).getString(),
                           static_cast<std::uint64_t>(rows.getColumn(1).getInt64()),
                           rows.getColumn(2).getInt64()});
      }
      return records;
    });
  }

  std::unique_ptr<WriteLock> Lock(const std::string& id, const Poll& poll) override {
    return std::make_unique<ByteLock>(directory_, id, poll);
  }

  ModelInfo Put(const WriteRequest& request) override {
    return RunWrite([&](SQLite::Database& database) {
      ModelInfo info = request.info;
      info.size_bytes = std::ssize(request.file);
      // The file is written twice: to the log, and from there to the database.
      if (!EnsureFreeSpace(database, 2 * info.size_bytes)) throw MakeDiskFullError();
      SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
      const std::optional<ModelInfo> old = FindModel(database, info.id);
      if (request.expected_version != (old ? std::optional(old->version) : std::nullopt)) {
        throw MakeVersionConflictError(info.id);
      }
      if (old) {
        DeleteFile(database, old->version, HasFreeSpace(old->size_bytes + 2 * info.size_bytes));
      } else {
        CheckModelCount(ReadModelCount(database) + 1, request.max_models);
      }
      const auto now = std::chrono::system_clock::now().time_since_epoch();
      info.update_time = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
      info.create_time = old ? old->create_time : info.update_time;
      info.version = ReadLastVersion(database) + 1;
      InsertModel(database, info, request.file);
      if (const auto& record = request.idempotency_record; !record.request_id.empty()) {
        InsertIdempotencyRecord(database, info.id,
                                {record.request_id, record.digest, info.version});
        Prepare(database,
                "DELETE FROM receipts WHERE id = ?1 AND version <= (SELECT version FROM receipts "
                "WHERE id = ?1 ORDER BY version DESC LIMIT 1 OFFSET ?2)",
                info.id, kMaxIdempotencyRecords)
            .exec();
      }
      transaction.commit();
      if ((old && !request.is_append) || is_erasure_pending_) EraseDeletedData(database);
      return info;
    });
  }

  bool Delete(const std::string& id) override {
    return RunWrite([&](SQLite::Database& database) {
      EnsureFreeSpace(database, 0);
      SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
      const std::optional<ModelInfo> old = FindModel(database, id);
      if (!old) return false;
      DeleteFile(database, old->version, HasFreeSpace(old->size_bytes));
      Prepare(database, "DELETE FROM receipts WHERE id = ?", id).exec();
      Prepare(database, "DELETE FROM models WHERE id = ?", id).exec();
      transaction.commit();
      EraseDeletedData(database);
      return true;
    });
  }

  void Restore(const std::function<std::optional<ModelBackup>()>& read_next,
               std::int64_t last_version) override {
    RunWrite([&](SQLite::Database& database) {
      SQLite::Transaction transaction(database, SQLite::TransactionBehavior::IMMEDIATE);
      CheckNeverWritten(ReadLastVersion(database));
      // AUTOINCREMENT raises this counter to the largest version inserted.
      Prepare(database, "INSERT INTO sqlite_sequence VALUES ('files', ?)", last_version).exec();
      while (const std::optional<ModelBackup> backup = read_next()) {
        InsertModel(database, backup->model.info, backup->model.file);
        for (const IdempotencyRecord& record : backup->idempotency_records) {
          InsertIdempotencyRecord(database, backup->model.info.id, record);
        }
      }
      transaction.commit();
      // So that the database file alone is a complete backup.
      if (!TruncateLog(database, kBusyMilliseconds)) {
        throw FailedPrecondition("cannot checkpoint the copy: {}", database.getErrorMsg());
      }
    });
  }

 private:
  // Whether `bytes` fit beside the log's copy and a reserve. Even a deletion writes, so a store
  // that took the disk's last bytes could never be made smaller.
  bool HasFreeSpace(std::uintmax_t bytes) const {
    std::error_code error;
    const std::uintmax_t log_bytes = fs::file_size(directory_ / kDatabaseFileName += "-wal", error);
    return bytes + (error ? 0 : log_bytes) + kReservedBytes <=
           fs::space(directory_, error).available;
  }

  bool EnsureFreeSpace(SQLite::Database& database, std::uintmax_t bytes) const {
    return HasFreeSpace(bytes) ||
           (TruncateLog(database, kReaderWaitMilliseconds) && HasFreeSpace(bytes));
  }

  // Removes deleted data from the files: free pages by vacuuming, and old page images by truncating
  // the log. The change is already committed, so a failure here, such as another program's long
  // read, is not an error. The next write then tries again, without waiting for readers.
  void EraseDeletedData(SQLite::Database& database) {
    const int wait_milliseconds = is_erasure_pending_ ? 0 : kReaderWaitMilliseconds;
    is_erasure_pending_ = true;
    try {
      std::int64_t free_pages = 0;
      do {
        free_pages = ReadInteger(database, "PRAGMA freelist_count");
        // A vacuum moves pages through the log, so on a full disk it works in steps.
        const std::int64_t step =
            HasFreeSpace(free_pages * kPageBytes) ? free_pages : kPagesPerVacuumStep;
        if (free_pages > 0) database.exec(fmt::format("PRAGMA incremental_vacuum({})", step));
        if (!TruncateLog(database, wait_milliseconds)) return;
      } while (ReadInteger(database, "PRAGMA freelist_count") < free_pages);
      is_erasure_pending_ = false;
    } catch (const SQLite::Exception&) {
      return;
    }
  }

  const fs::path directory_;
  // Three, so that a write delays no load, and neither delays an evaluation's check of the version.
  Connection writer_;
  Connection reader_;
  Connection versions_;
  std::optional<SQLite::Statement> select_version_;  // Used inside versions_.Run.
  bool is_erasure_pending_ = false;                  // Used inside RunWrite.
};

}  // namespace

std::unique_ptr<Store> OpenSqliteStore(const fs::path& directory) {
  if (directory.string().find("://") != std::string::npos) {  // It may contain a password.
    throw InvalidArgument(
        "the store must be a directory or, for driftd only, a postgresql:// URL; drift reaches "
        "such a store with --server");
  }
  try {
    PrepareStoreFiles(directory);
    return std::make_unique<SqliteStore>(fs::absolute(directory));
  } catch (const SQLite::Exception& failure) {
    throw MakeOpenError(directory.string(), ConvertSqliteError(failure));
  } catch (const Error& error) {
    throw MakeOpenError(directory.string(), error);
  }
}

}  // namespace driftfield::server
