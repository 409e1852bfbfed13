#include "core/numerics/order_statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace driftfield {
namespace {

TEST(OrderStatisticsTest, SelectsTheValueOfTheNearestRank) {
  Vector values{{30, 0, 50, 10, 40, 20}};
  EXPECT_EQ(SelectOrderStatistic(AsSpan(values), 1), 10);
  EXPECT_EQ(SelectMedian(AsSpan(values)), 30);
  EXPECT_EQ(SelectQuantile(AsSpan(values), 0), 0);
  EXPECT_EQ(SelectQuantile(AsSpan(values), 0.35), 20);
  EXPECT_EQ(SelectQuantile(AsSpan(values), 1), 50);
}

TEST(OrderStatisticsTest, AgreesWithSortingForAnyNumberOfDistinctValues) {
  std::mt19937 generator(3);
  for (const int distinct_count : {1, 2, 7, 1000000}) {
    for (const Index size : {16, 17, 100, 5000}) {
      Vector values(size);
      for (double& value : values) value = static_cast<double>(generator() % distinct_count);
      Vector sorted = values;
      std::sort(sorted.begin(), sorted.end());
      for (const Index rank : {Index{0}, size / 50, size / 2, size - 1}) {
        EXPECT_EQ(SelectOrderStatistic(AsSpan(values), rank), sorted[rank]);
      }
    }
  }
}

}  // namespace
}  // namespace driftfield
