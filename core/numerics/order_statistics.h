// Order statistics by selection, in O(n). Each function reorders `values`, which must not be empty.
#pragma once

#include <span>

#include "driftfield/types.h"

namespace driftfield {

// The entries of an Eigen vector or array, for the functions below.
template <class Derived>
std::span<double> AsSpan(Eigen::PlainObjectBase<Derived>& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

// The value that sorting would put at index `rank`.
double SelectOrderStatistic(std::span<double> values, Index rank);

// The order statistic whose rank is nearest to probability * (n - 1), for a probability in [0, 1].
double SelectQuantile(std::span<double> values, double probability);

// The order statistic of rank n / 2: for an even n, the upper of the two middle values.
inline double SelectMedian(std::span<double> values) {
  return SelectOrderStatistic(values, std::ssize(values) / 2);
}

}  // namespace driftfield
