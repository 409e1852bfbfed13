// Removes runs of rows that repeat earlier ones, which would otherwise count as new evidence.
//
// Tracks are cut into segments at rows that their coordinates select (content-defined chunking), so
// two copies have the same segments wherever they start. A segment is a duplicate if its hash
// occurred before, and it holds too much information to have repeated by chance.
#pragma once

#include <cstdint>
#include <memory>

#include "core/data/dataset.h"

namespace driftfield {

// What is known of the rows so far. Its size is bounded.
struct SegmentIndex {
  std::int64_t mean_segment_rows = 0;  // 0 until the first dataset sets it.
  Vector hashes;                       // Of the newest segments: integers below 2^53.
  std::int64_t duplicate_row_count = 0;
};

// `dataset` without the segments that occur in `index` or earlier in `dataset`, and without the
// tracks' names. Null if there are no such segments. Adds the other segments to `index`.
std::unique_ptr<Dataset> RemoveDuplicateRows(const Dataset& dataset, SegmentIndex& index);

}  // namespace driftfield
