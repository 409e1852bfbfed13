// Tests whether the variance of an increment grows in proportion to its time step. It grows less
// across calendar gaps, and where a row is recorded whenever the value has moved.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/numerics/products.h"
#include "core/numerics/significance.h"
#include "core/residuals/thresholds.h"

namespace driftfield {

// The Gram matrix of (1, time step, normalized squared residual) over the steps that are used.
inline Eigen::Matrix3d SumTimeStepMoments(const Vector& time_steps, const Vector& weights,
                                          const Vector& normalized_squares) {
  const Vector is_used = weights.cwiseSign();
  Matrix columns(weights.size(), 3);
  columns << is_used, is_used.cwiseProduct(time_steps), normalized_squares;
  return ComputeGram(columns);
}

// The statistic is the mean of the steps' variance rates over the total variance per total time.
inline TestResult TestVarianceDeficit(const Eigen::Matrix3d& gram) {
  const double count = gram(0, 0);
  if (count < kThresholds.moments_min_step_count) return {};
  const auto compute_relative_moment = [&](int i, int j) {
    return gram(i, j) * count / (gram(0, i) * gram(0, j));
  };
  const double standard_error = std::sqrt(std::max(compute_relative_moment(1, 1) - 1, 0.0) *
                                          (compute_relative_moment(2, 2) - 1) / count);
  const double max_ratio = std::min(kThresholds.uneven_max_variance_ratio,
                                    1 - kThresholds.uneven_z_score * standard_error);
  if (!(max_ratio > 0)) return {};
  return {1 / compute_relative_moment(1, 2), 1 / max_ratio, count};
}

}  // namespace driftfield
