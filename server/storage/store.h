// The interface to persistent storage of models.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/options.h"
#include "server/resources/budget.h"

namespace driftfield::server {

constexpr int kStoreFormat = 1;

struct ModelInfo {
  std::string id;
  std::int64_t dimension = 0;
  std::int64_t rows = 0;
  Method method = Method::kAuto;

  // The store sets these. It never uses a version twice, even across IDs and deletions.
  std::int64_t version = 0;
  std::int64_t size_bytes = 0;
  std::int64_t create_time = 0;  // Microseconds since 1970.
  std::int64_t update_time = 0;
};

struct StoredModel {
  ModelInfo info;
  std::string file;
};

// Records that a request was applied, so that a retry is not applied again.
struct IdempotencyRecord {
  std::string request_id;    // Empty: store no record.
  std::uint64_t digest = 0;  // Of the request's data.
  std::int64_t version = 0;  // That the request produced. The store sets it.
};

constexpr int kMaxIdempotencyRecords = 1000;  // For each model.

struct WriteRequest {
  ModelInfo info;
  std::string_view file;
  IdempotencyRecord idempotency_record;

  // The preconditions, which the store checks in the write's transaction.
  std::optional<std::int64_t> expected_version;  // Empty: the model must not exist.
  std::int64_t max_models = std::numeric_limits<std::int64_t>::max();

  // An append discards no data, so the previous version need not be erased immediately.
  bool is_append = false;
};

// All that a store holds about one model.
struct ModelBackup {
  StoredModel model;
  std::vector<IdempotencyRecord> idempotency_records;
};

// Thread-safe, and safe to share with other processes: each read sees every write that has
// returned. A write is atomic, and durable when it returns. Failures throw Error. After
// kUnavailable, a write may or may not have been applied.
class Store {
 public:
  class WriteLock {
   public:
    virtual ~WriteLock() = default;
  };

  virtual ~Store() = default;

  // One indexed lookup, which does not wait for loads or writes.
  virtual std::optional<std::int64_t> GetVersion(const std::string& id) = 0;

  // An upper bound on every version ever stored. 0 if the store was never written.
  virtual std::int64_t GetLastVersion() = 0;

  virtual std::optional<StoredModel> Load(const std::string& id) = 0;

  // Up to `count` models whose IDs sort after `after`, in byte order.
  virtual std::vector<ModelInfo> List(const std::string& after, int count) = 0;
  virtual std::int64_t CountModels() = 0;

  // The digest that was stored with this request.
  virtual std::optional<std::uint64_t> FindRequestDigest(const std::string& id,
                                                         const std::string& request_id) = 0;
  virtual std::vector<IdempotencyRecord> ListIdempotencyRecords(const std::string& id) = 0;

  // Makes the model's other writers wait, in any process, until it is destroyed. Readers are not
  // blocked. The lock is lost with its process or its database connection, so it only avoids
  // conflicts: correctness depends on WriteRequest::expected_version.
  virtual std::unique_ptr<WriteLock> Lock(const std::string& id, const Poll& poll) = 0;

  // Creates or replaces the model. Earlier idempotency records are retained.
  virtual ModelInfo Put(const WriteRequest& request) = 0;

  // Returns whether there was such a model.
  virtual bool Delete(const std::string& id) = 0;

  // Fills a store that was never written, in one transaction, with the models that `read_next`
  // returns, keeping their versions and times. Later versions exceed theirs and `last_version`.
  virtual void Restore(const std::function<std::optional<ModelBackup>()>& read_next,
                       std::int64_t last_version) = 0;
};

// The checks and errors that all stores have in common.
void CheckFormat(std::int64_t format);
void CheckModelCount(std::int64_t model_count, std::int64_t max_models);
void CheckNeverWritten(std::int64_t last_version);
Error MakeVersionConflictError(const std::string& id);
Error MakeOpenError(std::string_view store_name, const Error& cause);

struct CopySummary {
  std::int64_t model_count = 0;
  std::vector<std::string> corrupt_ids;  // Copied as they are, although their checksums are wrong.
};

// Copies every model into `destination`, which must never have been written. It reads one model at
// a time, so concurrent writers neither wait for it nor restart it. Each copy is a complete
// version that is at least as recent as the start of the call.
CopySummary CopyStore(Store& source, Store& destination);

}  // namespace driftfield::server
