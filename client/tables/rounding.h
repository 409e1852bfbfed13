// Recognizes timestamps that are a uniform grid after rounding, and restores the grid.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "client/tables/order.h"

namespace driftfield::tables {

// A run is a track's rows up to a step above `max_step`. Row i of a run is at its origin + i *
// step.
struct TimeGrid {
  double step = 0;
  double max_step = std::numeric_limits<double>::infinity();
  std::vector<double> origins;  // In the order of the runs' first rows.
};

enum class DuplicateCause {
  kUnknown,
  kRounding,
  kInterleavedTracks,  // Increments within a timestamp exceed those across timestamps.
  kCopies,             // The rows at a timestamp are equal.
  kIntervalEndpoints,  // Each value is written at the start and at the end of its interval.
};

struct DuplicateAnalysis {
  DuplicateCause cause = DuplicateCause::kUnknown;
  std::optional<TimeGrid> grid;  // Set for kRounding.
};

// For sorted rows whose timestamps repeat.
DuplicateAnalysis ClassifyDuplicateTimestamps(const BlockSource& rows);

// For increasing timestamps. Rounding a step between n q and (n + 1) q to multiples of q gives
// steps of just those two sizes, as 30 Hz gives 0.03 and 0.04. Requires n >= `min_quotient`. For
// times written as decimals, q must be `decimal_unit` times a power of ten: other times are an
// exact subsample of a finer grid.
std::optional<TimeGrid> DetectRoundedSteps(const BlockSource& rows, int min_quotient,
                                           std::optional<double> decimal_unit);

// `rows` with the times of `grid`, which was fitted to them.
BlockSource ApplyTimeGrid(const BlockSource& rows, const TimeGrid& grid);

}  // namespace driftfield::tables
