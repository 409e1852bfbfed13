// Stops a fit before it takes the process beyond --memory.
//
// A fit's memory depends on the terms that it finds, so only a loose bound is known in advance. A
// fit whose bound exceeds its budget runs alone, under this watch.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace driftfield::server {

// Thread-safe.
class MemoryWatch {
 public:
  // `burst_bytes` is the most that the fit allocates between two calls of Poll.
  MemoryWatch(std::int64_t limit_bytes, std::int64_t burst_bytes)
      : limit_bytes_(limit_bytes), burst_bytes_(burst_bytes) {}

  // Throws Error if `bytes` more would exceed the limit.
  void CheckAllocation(std::int64_t bytes) const;

  // CheckAllocation(burst_bytes), at most once a millisecond.
  void Poll();

 private:
  const std::int64_t limit_bytes_;
  const std::int64_t burst_bytes_;
  std::atomic<std::chrono::steady_clock::time_point> next_check_time_{};
};

}  // namespace driftfield::server
