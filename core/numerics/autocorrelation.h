// The autocorrelation of a series whose mean is zero.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// 0 for a series of zeros, or of fewer than two values.
inline double ComputeLag1Autocorrelation(const Eigen::ArrayXd& values) {
  const Index count = values.size() - 1;
  const double sum_of_squares = values.square().sum();
  return sum_of_squares > 0 ? (values.head(count) * values.tail(count)).sum() / sum_of_squares : 0;
}

}  // namespace driftfield
