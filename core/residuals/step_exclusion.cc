#include "core/residuals/step_exclusion.h"

#include <algorithm>
#include <cmath>

#include "core/data/system.h"
#include "core/numerics/columns.h"

namespace driftfield {

void MaskStep(Index row, Index coordinate, Residuals& residuals) {
  for (Matrix* values :
       {&residuals.weights, &residuals.drift_residuals, &residuals.innovations,
        &residuals.measurement_sensitivities, &residuals.normalized_squared_residuals,
        &residuals.process_variance_fractions})
    (*values)(row, coordinate) = 0;
}

UsableSteps FindUsableSteps(const Chunk& chunk, const CoordinateBounds& outlier_bounds,
                            double max_time_step) {
  UsableSteps usable{chunk.steps};
  Vector& time_steps = usable.time_steps;
  if (ComputeRange(time_steps.data(), time_steps.size()).max > max_time_step) {
    usable.long_step_count =
        (time_steps.head(chunk.owned_row_count).array() > max_time_step).count();
    time_steps = (time_steps.array() > max_time_step).select(0, time_steps);
  }
  for (Index c = 0; c < chunk.states.cols(); ++c) {
    const auto values = chunk.states.col(c);
    const Range range = ComputeRange(values.data(), values.size());
    if (outlier_bounds.Contains(c, range.min) && outlier_bounds.Contains(c, range.max)) continue;
    for (Index row = 0; row < values.size(); ++row) {
      if (outlier_bounds.Contains(c, values[row])) continue;
      for (const Index step : {row, std::max<Index>(row - 1, 0)}) {
        if (step < chunk.owned_row_count && time_steps[step] > 0) ++usable.outlier_step_count;
        time_steps[step] = 0;
      }
    }
  }
  return usable;
}

void MaskBoundarySteps(const std::vector<ExclusionInterval>& intervals, const Matrix& states,
                       const Matrix& predetermined_states, Residuals& residuals) {
  for (const ExclusionInterval& interval : intervals) {
    const Matrix& values = interval.is_reflecting ? predetermined_states : states;
    for (Index row = 0; row < values.rows(); ++row) {
      if (interval.Contains(values(row, interval.coordinate)))
        MaskStep(row, interval.coordinate, residuals);
      // A clipped value is also a wrong input of the other coordinates.
      if (interval.censoring == Censoring::kClipped && states.cols() <= kMaxInputs &&
          std::abs(states(row, interval.coordinate) - interval.center) < 1e-6 * interval.radius) {
        for (Index c = 0; c < residuals.weights.cols(); ++c) MaskStep(row, c, residuals);
      }
    }
  }
}

}  // namespace driftfield
