#include "core/numerics/kd_partition.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/core/simd_target_test.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

class KdPartitionTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(KdPartitionTest);

TEST_P(KdPartitionTest, CellsOfOneFeatureAreOrderedAndResolveConcentratedValues) {
  std::mt19937_64 random(1);
  for (const double log_deviation : {0.1, 1.5}) {
    Matrix points = (log_deviation * SampleNormalMatrix(20'003, 1, random).array()).exp();
    const KdPartition partition(points, 9);
    std::sort(points.data(), points.data() + points.size());
    std::vector<int> cells = partition.Locate(points);
    EXPECT_TRUE(std::is_sorted(cells.begin(), cells.end()));
    EXPECT_LT(cells.back(), partition.size());
    EXPECT_GT(std::unique(cells.begin(), cells.end()) - cells.begin(), 400);
  }
}

}  // namespace
}  // namespace driftfield
