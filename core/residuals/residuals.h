// The residuals of a chunk's steps under the current iterate.
#pragma once

#include "core/data/dataset.h"
#include "core/residuals/bounds.h"
#include "core/residuals/sde_iterate.h"

namespace driftfield {

// Each matrix has one row per step and one column per coordinate. An excluded step has weight 0.
// `evaluation_points` and `increments` also have a column for each covariate.
//
// The estimating equation is sum_t weights_t drift_residuals_t f(evaluation_points_t) = 0 for each
// basis function f. The points and weights depend only on the past, and
//   E[drift_residuals | past] ~ (V - estimate)(evaluation_points),
// which is 0 at the true drift V. Repeated regression therefore converges to an unbiased estimate.
struct Residuals {
  Matrix evaluation_points;
  Matrix drift_residuals;
  Matrix weights;  // 1 / Var(drift_residuals).

  // Standardized residuals. They are white for a Markov process without measurement noise.
  Matrix innovations;
  Matrix measurement_sensitivities;  // |d innovation / d measurement error|.

  Matrix normalized_squared_residuals;  // A squared residual over its expected value.
  Matrix process_variance_fractions;    // The fraction of that expected value that is due to D.

  // With jumps, `innovations` are the loss's scores. These are then the standardized residuals of
  // the steps in which no coordinate jumps, and 0 in the others. Otherwise they are empty.
  Matrix diffusive_innovations;

  Matrix increments;
  Index row_count = 0;        // The leading rows, which the chunk owns.
  Index long_step_count = 0;  // Steps above ResidualSettings::max_time_step.
  Index outlier_step_count = 0;
  Eigen::ArrayXX<bool> is_outlier;  // Empty if there is no outlier.

  // Those whose covariance is that of the diffusion.
  const Matrix& GetDiffusiveInnovations() const {
    return diffusive_innovations.size() > 0 ? diffusive_innovations : innovations;
  }
};

// Applies MakeResidualModel(iterate's settings), excludes gaps and boundary steps, and applies each
// coordinate's RobustLoss.
Residuals ComputeResiduals(const SdeIterate& iterate, const CoordinateBounds& outlier_bounds,
                           const Chunk& chunk);

}  // namespace driftfield
