// Cuts tracks into segments, and lays those side by side in lanes that are filtered in lockstep.
#pragma once

#include <span>
#include <vector>

#include "core/filtering/state_space_model.h"
#include "core/numerics/batch.h"

namespace driftfield {

// A step within this fraction of the exposure is exposed throughout, as calendar months of any
// length are.
constexpr double kFullExposureTolerance = 0.15;

// Tracks laid end to end.
struct RowBlock {
  Matrix values;                   // n x d, NaN where missing.
  Matrix error_variances;          // n x d: squared error bars. Empty if no coordinate has them.
  Vector steps;                    // n: the time since the row before, or 0 where a track starts.
  Index excluded_value_count = 0;  // Values that were made missing, being far from all others.
  Matrix covariates;               // n x k, linear between rows.
};

// The filter runs from row `begin` to row `end`, and its results count from `scored_begin` to
// `scored_end`. The rows outside only let it forget the prior.
struct Segment {
  Index begin = 0;
  Index scored_begin = 0;
  Index scored_end = 0;
  Index end = 0;
};

struct ScheduleOptions {
  double max_substep = 0;
  Index max_substep_count = 0;  // A step that needs more starts a new segment, from the prior.
  // These count rows that hold a value.
  Index segment_rows = 0;
  Index leading_rows = 0;
  Index trailing_rows = 0;
};

// In each tick, a lane advances by one substep, and absorbs a row if the substep ends at one.
struct LaneGroup {
  std::vector<Segment> segments;  // One a lane. Further lanes are padding.
  Index lane_count = 0;
  Index tick_count = 0;

  // Lanes x ticks.
  Eigen::ArrayXX<Index> rows;  // -1 for none.
  BatchArray durations;
  BatchArray is_scored;           // 1 if the tick leads to a scored row, and otherwise 0.
  BatchArray inverse_exposures;   // 0 outside an exposure.
  BatchArray continues_exposure;  // 0 in an exposure's first tick, and otherwise 1.

  // d x 1 for each tick. Zero where there is no value.
  BatchArray values;
  BatchArray error_variances;
  BatchArray value_numbers;  // 1 for a coordinate's first value in the segment, then 2...

  Matrix first_values;  // Lanes x d.

  Index covariate_count = 0;
  BatchArray
      covariates;  // k x 2 for each tick: the values at its start, and their changes over it.

  // The values of covariate `k` after `fraction` of a tick.
  Eigen::ArrayXd InterpolateCovariate(Index tick, Index k, double fraction) const {
    return covariates[tick](k, 0) + fraction * covariates[tick](k, 1);
  }
};

// The segments' scored rows partition the block.
std::vector<Segment> CutSegments(const RowBlock& block, const ScheduleOptions& options);

// Groups segments of similar lengths. Each group's size in memory is bounded, unless one segment
// exceeds the bound alone.
std::vector<std::vector<Segment>> GroupSegments(const RowBlock& block,
                                                std::vector<Segment> segments,
                                                const StateLayout& layout, double max_substep);

LaneGroup BuildLaneGroup(const RowBlock& block, std::vector<Segment> segments, double exposure,
                         double max_substep);

}  // namespace driftfield
