#include "server/resources/memory_watch.h"

#include <malloc.h>

#include "core/errors.h"
#include "server/resources/limits.h"

namespace driftfield::server {

void MemoryWatch::CheckAllocation(std::int64_t bytes) const {
  if (GetResidentBytes() + bytes <= limit_bytes_) return;
  malloc_trim(0);  // Freed memory stays resident until then.
  const std::int64_t resident_bytes = GetResidentBytes();
  if (resident_bytes + bytes <= limit_bytes_) return;
  throw LimitExceeded(
      "not enough memory for this fit: the server holds {}, the next step may need {}, and the "
      "limit is {} ({}); raise it, fit fewer coordinates, or declare their structure",
      FormatBytes(resident_bytes), FormatBytes(bytes), FormatBytes(limit_bytes_),
      DescribeSetting("--memory"));
}

void MemoryWatch::Poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_check_time_.load()) return;
  CheckAllocation(burst_bytes_);
  next_check_time_ = now + std::chrono::milliseconds(1);
}

}  // namespace driftfield::server
