// A dataset's rows, in the blocks that the filter takes.
#pragma once

#include <cmath>
#include <vector>

#include "core/data/dataset.h"
#include "core/filtering/schedule.h"
#include "core/residuals/estimator_state.h"

namespace driftfield {

struct RowSource {
  const Dataset* dataset = nullptr;
  std::vector<int> error_columns;  // For each coordinate, that of its error bars, or -1.
  // Values beyond these bounds are faults, such as -9999 for "missing", and count as missing.
  Vector min_values;
  Vector max_values;
  // The values next to a sensor's limits. A track starts again after each of them, so that steps
  // are selected by their start alone.
  std::vector<ExclusionInterval> clipped_ranges;
  double min_step = HUGE_VAL;
  std::vector<Index> chunks;  // Those to visit, in increasing order.
  // The fractions of the visited rows between which rows are kept.
  double begin_fraction = 0;
  double end_fraction = 1;

  Index CountBlocks() const;
  RowBlock LoadBlock(Index index) const;

  // The same source on about `row_count` rows, spread over the dataset, or on all if that is at
  // most half as many again.
  RowSource Subsample(double row_count) const;
};

// All chunks, without bounds on values.
RowSource MakeRowSource(const Dataset& dataset);

}  // namespace driftfield
