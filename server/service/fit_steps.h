// The checks and the admission that the calls which fit or import models have in common.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "core/errors.h"
#include "driftfield/v1/fit.pb.h"
#include "server/resources/memory_watch.h"
#include "server/service/backend.h"

namespace driftfield::server {

template <typename Request>
auto ExtractHeader(const Request& first) {
  constexpr std::size_t kMaxRequestIdBytes = 128;
  if (!first.has_header()) throw InvalidArgument("the first message must be the header");
  if (first.header().request_id().size() > kMaxRequestIdBytes) {
    throw InvalidArgument("request_id has {} bytes, and the limit is {}",
                          first.header().request_id().size(), kMaxRequestIdBytes);
  }
  return first.header();
}

void CheckMode(const v1::FitHeader& header);
void CheckClosing(const v1::FitClosing& closing, std::int64_t received_row_count);

// 0 if the header leaves the number of coordinates to the first batch.
Index GetDeclaredDimension(const v1::FitHeader& header);

// For a header that declares none: the columns of the rows, less the measured covariates.
Index InferDimension(const v1::FitHeader& header, Index column_count);

// The header's system, in which coordinates without a name are x1, x2...
System MakeCheckedSystem(const v1::FitHeader& header, Index dimension, const FitOptions& options,
                         const Limits& limits);

// Whether the model has applied this request. Throws if its ID was used with different data.
bool WasApplied(Catalog& catalog, const std::string& id,
                const IdempotencyRecord& idempotency_record);

std::int64_t EstimateFitMemory(std::int64_t data_bytes, const System& system);

// A slot and memory for one running fit. A fit whose estimate of `bytes` exceeds the budget runs
// alone, and is stopped before the process exceeds its memory limit.
class FitSlot {
 public:
  FitSlot(Admission& admission, std::int64_t bytes, const Progress& progress);

  // The constructor's `progress`, which also throws if memory runs short.
  const Progress& progress() const { return progress_; }

  // Throws if `bytes` more would exceed the limit.
  void CheckAllocation(std::int64_t bytes) const {
    if (watch_) watch_->CheckAllocation(bytes);
  }

 private:
  Poll poll_;
  Lease slot_lease_;
  Lease memory_;
  std::optional<MemoryWatch> watch_;
  Progress progress_;
};

}  // namespace driftfield::server
