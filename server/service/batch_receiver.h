// Checks the batches of one fit, and accumulates them as Observations within the server's limits.
#pragma once

#include <xxhash.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <unordered_set>

#include "core/errors.h"
#include "driftfield/observations.h"
#include "driftfield/v1/fit.pb.h"
#include "server/service/backend.h"

namespace driftfield::server {

// Throws unless the timing, lengths, track IDs and labels agree with the shape of `states`.
void CheckTrackBatch(const v1::TrackBatch& batch);

void CheckFitSize(const Limits& limits, std::int64_t row_count, std::int64_t bytes);

// Adds the batch's number to the message of an invalid argument.
template <typename Work>
void RunForBatch(std::int64_t batch_number, Work work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    throw InvalidArgument("batch {}: {}", batch_number, error.what());
  }
}

class BatchReceiver {
 public:
  // `max_data_bytes`, if the size of the data is known, bounds the memory that is reserved.
  BatchReceiver(Backend& backend, System system, bool allow_gaps,
                std::int64_t max_data_bytes = std::numeric_limits<std::int64_t>::max());

  // Throws Error, naming the batch, if the message is not a valid batch.
  void Add(const v1::FitModelRequest& request);
  void Add(const v1::TrackBatch& batch);

  Observations& observations() { return observations_; }

  // The size of the values received.
  std::int64_t bytes() const { return bytes_; }

  // A hash of the states received, independent of batch boundaries.
  std::uint64_t digest() const { return XXH3_64bits_digest(hash_.get()); }

 private:
  void Add(const v1::SnapshotBatch& batch);
  void Add(const v1::UnitSnapshotBatch& batch);

  // Returns a view of the matrix, once it has been checked and counted.
  Eigen::Map<const Rows> ValidateAndCount(const v1::Matrix& matrix, std::string_view field,
                                          bool is_state);
  void CountValues(std::int64_t row_count, std::int64_t value_count);

  const Limits& limits_;
  const bool allow_gaps_;
  Lease row_memory_;
  Lease other_memory_;
  Observations observations_;

  std::int64_t batches_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t resident_bytes_ = 0;  // What Observations cannot spool.
  std::unordered_set<std::size_t> track_hashes_;
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_;
};

}  // namespace driftfield::server
