// Excludes the steps that the SDE does not describe: gaps, sentinel values and steps at boundaries.
#pragma once

#include <vector>

#include "core/residuals/residual_model.h"

namespace driftfield {

struct UsableSteps {
  Vector time_steps;  // Those of the chunk, with 0 for each excluded step.
  Index long_step_count = 0;
  Index outlier_step_count = 0;
};

// Excludes steps above `max_time_step`, and steps to or from a row outside `outlier_bounds`.
UsableSteps FindUsableSteps(const Chunk& chunk, const CoordinateBounds& outlier_bounds,
                            double max_time_step);

// Masks the steps that start in an interval: by `predetermined_states` for a reflecting boundary,
// and by the observed `states` for an absorbing state.
void MaskBoundarySteps(const std::vector<ExclusionInterval>& intervals, const Matrix& states,
                       const Matrix& predetermined_states, Residuals& residuals);

// Gives one coordinate's step the weight 0.
void MaskStep(Index row, Index coordinate, Residuals& residuals);

}  // namespace driftfield
