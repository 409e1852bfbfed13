// Assigns each row of a dataset to one of a few equal segments of its own track.
#pragma once

#include <vector>

#include "core/data/dataset.h"

namespace driftfield {

class TrackSegmentIndex {
 public:
  // Reads all the dataset's time steps, unless it is one unbroken track.
  explicit TrackSegmentIndex(const Dataset& dataset);

  bool is_one_track() const { return preceding_row_counts_.empty(); }

  // For each row that chunk `index` owns, the index of its segment, below `segment_count`.
  std::vector<Index> GetSegments(Index index, const Chunk& chunk, Index segment_count) const;

 private:
  // By chunk: its first track's rows in earlier chunks, and its last track's in later ones.
  std::vector<Index> preceding_row_counts_;
  std::vector<Index> following_row_counts_;
};

}  // namespace driftfield
