// A counting semaphore with a FIFO queue, for a resource such as bytes or open streams.
// Thread-safe.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>

namespace driftfield::server {

// Called every few milliseconds during a wait. An exception from it cancels the wait.
using Poll = std::function<void()>;

class Budget {
 public:
  // `error_message` is the message of the Error for an amount that is not available.
  Budget(std::int64_t capacity, std::string error_message);

  std::int64_t capacity() const { return capacity_; }
  std::int64_t used() const;
  std::int64_t waiting() const;

 private:
  friend class Lease;

  const std::int64_t capacity_;
  const std::string error_message_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t used_ = 0;           // Guarded by mutex_.
  std::list<const void*> waiters_;  // Guarded by mutex_. Oldest first.
};

// A part of a budget, released on destruction. Not thread-safe.
class Lease {
 public:
  // Acquires `amount` without waiting, or throws.
  explicit Lease(Budget& budget, std::int64_t amount = 0);

  // Waits for `amount`, in order of arrival. Throws if it is more than the whole budget.
  Lease(Budget& budget, std::int64_t amount, const Poll& poll);

  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Both are non-blocking, and fail to grow while other leases are queued.
  bool TryResize(std::int64_t amount);
  void Resize(std::int64_t amount);

  std::int64_t amount() const { return amount_; }

 private:
  Budget& budget_;
  std::int64_t amount_ = 0;
};

}  // namespace driftfield::server
