// An LRU cache, bounded by total bytes. Thread-safe. A value that is in use
// outlives its eviction.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

namespace driftfield::server {

struct CacheUsage {
  std::int64_t bytes = 0;
  std::int64_t entries = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;  // Counted by CountMiss.
};

template <typename Value>
class Cache {
 public:
  explicit Cache(std::int64_t capacity_bytes) : capacity_(capacity_bytes) {}

  // Null unless the key is there at this version.
  std::shared_ptr<const Value> Find(const std::string& key, std::int64_t version) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end() || found->second->version != version) return nullptr;
    ++usage_.hits;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Ignores a value that exceeds the capacity, or is older than the cached version.
  void Insert(const std::string& key, std::int64_t version, std::shared_ptr<const Value> value,
              std::int64_t bytes) {
    Entries evicted;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      if (found->second->version > version) return;
      Evict(found->second, evicted);
    }
    if (bytes > capacity_) return;
    while (usage_.bytes + bytes > capacity_) Evict(std::prev(entries_.end()), evicted);
    entries_.push_front({key, version, std::move(value), bytes});
    index_.emplace(key, entries_.begin());
    usage_.bytes += bytes;
    ++usage_.entries;
  }

  void Erase(const std::string& key) {
    Entries evicted;
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) Evict(found->second, evicted);
  }

  void CountMiss() {
    const std::lock_guard lock(mutex_);
    ++usage_.misses;
  }

  CacheUsage usage() const {
    const std::lock_guard lock(mutex_);
    return usage_;
  }

 private:
  struct Entry {
    std::string key;
    std::int64_t version;
    std::shared_ptr<const Value> value;
    std::int64_t bytes;
  };
  using Entries = std::list<Entry>;

  void Evict(typename Entries::iterator entry, Entries& evicted) {
    usage_.bytes -= entry->bytes;
    --usage_.entries;
    index_.erase(entry->key);
    evicted.splice(evicted.end(), entries_, entry);
  }

  const std::int64_t capacity_;
  mutable std::mutex mutex_;  // Guards all below.
  Entries entries_;           // Most recently used first.
  std::unordered_map<std::string, typename Entries::iterator> index_;
  CacheUsage usage_;
};

}  // namespace driftfield::server
