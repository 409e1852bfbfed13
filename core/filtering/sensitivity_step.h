// Carries S = d(state mean) / d(coefficient of a drift term) through one tick of a filter run.
#pragma once

#include <span>

#include "core/filtering/kalman_filter.h"

namespace driftfield {

// A column of the drift of one coordinate.
struct DriftColumn {
  Index coordinate = 0;
  const double* values = nullptr;  // At the midpoints: the lanes of each tick, tick after tick.
};

struct SensitivityStep {
  Index tick = 0;
  Index first_value = 0;  // The tick's index in each column's values.
  Batch weights;          // d x 1.
  // One a coordinate: where the first column's weight x H S goes, or null if no lane has a
  // value.
  std::span<double* const> outputs;
  Index output_stride = 0;  // From one column to the next.
};

// S <- Phi S + forcing x value, and then S <- (I - K H) S for each coordinate. `sensitivities` has
// one n x 1 batch for each of `columns`.
void AdvanceSensitivities(const StateLayout& layout, const FilterRun& run,
                          std::span<const DriftColumn> columns, const SensitivityStep& step,
                          BatchArray& sensitivities);

}  // namespace driftfield
