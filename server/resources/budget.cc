#include "server/resources/budget.h"

#include <chrono>
#include <utility>

#include "driftfield/types.h"

namespace driftfield::server {

Budget::Budget(std::int64_t capacity, std::string error_message)
    : capacity_(capacity), error_message_(std::move(error_message)) {}

std::int64_t Budget::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

std::int64_t Budget::waiting() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(waiters_);
}

Lease::Lease(Budget& budget, std::int64_t amount) : budget_(budget) { Resize(amount); }

Lease::Lease(Budget& budget, std::int64_t amount, const Poll& poll) : budget_(budget) {
  if (amount > budget.capacity_) throw Error(ErrorCode::kLimitExceeded, budget.error_message_);
  std::unique_lock lock(budget.mutex_);
  const auto position = budget.waiters_.insert(budget.waiters_.end(), this);
  const auto leave_queue = [&] {
    budget.waiters_.erase(position);
    budget.changed_.notify_all();
  };
  const auto served = [&] {
    return budget.waiters_.front() == this && amount <= budget.capacity_ - budget.used_;
  };
  while (!budget.changed_.wait_for(lock, std::chrono::milliseconds(20), served)) {
    lock.unlock();
    try {
      poll();
    } catch (...) {
      lock.lock();
      leave_queue();
      throw;
    }
    lock.lock();
  }
  budget.used_ += amount;
  amount_ = amount;
  leave_queue();
}

Lease::~Lease() { TryResize(0); }

bool Lease::TryResize(std::int64_t amount) {
  const std::int64_t growth = amount - amount_;
  if (growth == 0) return true;
  const std::lock_guard lock(budget_.mutex_);
  if (growth > 0 && (!budget_.waiters_.empty() || growth > budget_.capacity_ - budget_.used_)) {
    return false;
  }
  budget_.used_ += growth;
  amount_ = amount;
  if (growth < 0) budget_.changed_.notify_all();
  return true;
}

void Lease::Resize(std::int64_t amount) {
  if (!TryResize(amount)) throw Error(ErrorCode::kLimitExceeded, budget_.error_message_);
}

}  // namespace driftfield::server
