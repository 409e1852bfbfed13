// PredictObservations and SmoothStates, independent of the transport.
#pragma once

#include <cstdint>
#include <vector>

#include "driftfield/filtering.h"
#include "server/service/queries.h"

namespace driftfield::server {

// Receives one call's table. The header declares its size, so the limits are checked, and the
// memory of the whole call is reserved, before any row arrives.
class FilterCall {
 public:
  // `first` is the stream's first message. `progress` is polled while the call waits for memory.
  FilterCall(Backend& backend, const v1::FilterRequest& first, const Progress& progress);

  void Add(const v1::FilterRequest& request);

  // Each runs the filter on the complete table, and sends the result in batches.
  void Finish(const Send<v1::PredictObservationsResponse>& send, const Progress& progress) const;
  void Finish(const Send<v1::SmoothStatesResponse>& send, const Progress& progress) const;

 private:
  TrackTable GetCompleteTable() const;

  const std::vector<std::int64_t> track_lengths_;
  const std::vector<std::string> track_groups_;
  const int lead_;
  const std::int64_t row_count_;
  const EntryPtr entry_;
  const Lease memory_;
  Rows values_;
  std::vector<double> times_;  // One for each row received.
};

}  // namespace driftfield::server
