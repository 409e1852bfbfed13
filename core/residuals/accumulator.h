// One pass over the data, which sums the residuals into bins of the feature space.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/numerics/kd_partition.h"
#include "core/residuals/pass_statistics.h"

namespace driftfield {

// The maximum number of steps that a pass accumulates for a unit without a partition.
constexpr double kMaxUnbinnedSteps = 8192;

// The data that a pass reads, and their bins.
struct PassPlan {
  const Dataset& dataset;
  CoordinateBounds outlier_bounds;
  std::vector<Index> chunk_indices;
  // One per unit. Without a partition, each step is its own bin.
  std::vector<std::optional<KdPartition>> partitions;
};

// The result does not depend on the number of threads. `checkpoint` may throw.
PassStatistics AccumulateStatistics(const SdeIterate& iterate, const PassPlan& plan,
                                    const std::function<void()>& checkpoint);

}  // namespace driftfield
