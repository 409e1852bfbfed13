// The models by ID: the store behind a cache. Thread-safe, and never stale, since every look-up
// asks the store for the current version.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "driftfield/model.h"
#include "server/resources/admission.h"
#include "server/storage/cache.h"
#include "server/storage/store.h"

namespace driftfield::server {

struct CatalogEntry {
  ModelInfo info;
  std::shared_ptr<const Model> model;
};

using EntryPtr = std::shared_ptr<const CatalogEntry>;

bool IsIdCharacter(char c);

// Returns `id` if it is a valid ID. Otherwise throws an Error that names `field`.
std::string ValidateId(std::string_view id, std::string_view field);

// The exclusive right to write one model.
struct ModelWriteLock {
  std::shared_ptr<Budget> queue;  // Of this process's writers.
  std::unique_ptr<Lease> turn;
  std::unique_ptr<Store::WriteLock> store_lock;
};

class Catalog {
 public:
  Catalog(std::unique_ptr<Store> store, const Admission& admission);

  // Null if there is no such model.
  EntryPtr Find(const std::string& id);

  // These three throw if there is no such model, and suggest the nearest ID. Get also takes the ID
  // of a group.
  EntryPtr Get(const std::string& id);
  std::string Export(const std::string& id);
  void Delete(const std::string& id, const Poll& poll);

  // This process's writers get it in order of arrival. The store's lock alone is polled, and could
  // starve one.
  ModelWriteLock LockForWriting(const std::string& id, const Poll& poll);

  // Throws unless a model may be stored under `id`, whose current version is `version`: there is
  // none and the model count is below the limit, or `overwrite` is set.
  void CheckWritable(const std::string& id, std::optional<std::int64_t> version, bool overwrite);

  // Stores `request.file`, after checking that it deserializes. Completes `request.info`, of which
  // the caller sets only the ID, and sets `request.max_models`.
  EntryPtr Publish(WriteRequest request);

  Store& store() { return *store_; }
  CacheUsage cache_usage() const { return cache_.usage(); }

 private:
  EntryPtr Load(const std::string& id);
  EntryPtr InsertIntoCache(ModelInfo info, std::shared_ptr<const Model> model);
  Error MakeNotFoundError(const std::string& id);

  const std::unique_ptr<Store> store_;
  const Limits& limits_;
  Cache<CatalogEntry> cache_;
  std::mutex load_mutex_;  // Concurrent cache misses for one model cause one load.
  std::mutex queues_mutex_;
  std::map<std::string, std::weak_ptr<Budget>> writer_queues_;  // Guarded by queues_mutex_.
};

}  // namespace driftfield::server
