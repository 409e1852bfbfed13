#include "core/numerics/order_statistics.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

// As std::partition, but without a branch on the predicate, which would be mispredicted for half of
// the values. Returns the number of values for which it holds.
template <class Predicate>
Index PartitionWithoutBranches(std::span<double> values, Predicate predicate) {
  Index count = 0;
  for (double& value : values) {
    const bool is_selected = predicate(value);
    std::swap(value, values[count]);
    count += static_cast<Index>(is_selected);
  }
  return count;
}

}  // namespace

double SelectOrderStatistic(std::span<double> values, Index rank) {
  constexpr std::size_t kMinPartitionSize = 16;
  constexpr int kMaxPartitionCount = 64;  // Bounds the time if the pivots are poor.
  for (int i = 0; i < kMaxPartitionCount && values.size() >= kMinPartitionSize; ++i) {
    const auto [low, high] = std::minmax(values[values.size() / 5], values[values.size() * 4 / 5]);
    const double pivot = std::max(low, std::min(high, values[values.size() / 2]));
    Index count = PartitionWithoutBranches(values, [=](double value) { return value < pivot; });
    if (rank < count) {
      values = values.first(count);
      continue;
    }
    if (count == 0) {  // The pivot is the minimum, and may be repeated.
      count = PartitionWithoutBranches(values, [=](double value) { return value == pivot; });
      if (rank < count) return pivot;
    }
    values = values.subspan(count);
    rank -= count;
  }
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

double SelectQuantile(std::span<double> values, double probability) {
  return SelectOrderStatistic(values,
                              std::lround(probability * static_cast<double>(values.size() - 1)));
}

}  // namespace driftfield
