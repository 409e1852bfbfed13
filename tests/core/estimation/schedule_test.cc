// The solver's lists of stages.
#include "core/estimation/schedule.h"

#include <gtest/gtest.h>

namespace driftfield {
namespace {

TEST(Schedule, EndsWithASearchOnAllChunksAndAllPartitions) {
  // 0 chunks: the dataset has only unit snapshots.
  for (const Index chunk_count : {0, 1, 5, 60, 500, 50'000}) {
    for (const bool is_high_dimensional : {false, true}) {
      const double row_count = chunk_count > 0 ? 2048.0 * static_cast<double>(chunk_count) : 1e5;
      const std::vector<Stage> stages =
          PlanFitStages({chunk_count, row_count, is_high_dimensional});
      EXPECT_EQ(stages.front().kind, Stage::Kind::kPolynomial);
      EXPECT_EQ(stages.back().kind, Stage::Kind::kSearch);
      EXPECT_EQ(stages.back().chunk_count, chunk_count);
      EXPECT_TRUE(stages.back().bins_all_units);
      for (std::size_t i = 1; i < stages.size(); ++i) {
        EXPECT_GE(stages[i].chunk_count, stages[i - 1].chunk_count);
        EXPECT_GT(stages[i].progress, 0);
        EXPECT_LT(stages[i].progress, 1);
      }
    }
  }
}

TEST(Schedule, SearchesOnAppendOnlyAfterEnoughGrowth) {
  const auto plan_kind = [](double step_count, double range_growth) {
    return PlanAppendStage(1, {.step_count = step_count, .searched_step_count = 1000}, range_growth)
        .kind;
  };
  EXPECT_EQ(plan_kind(1499, 0), Stage::Kind::kRefit);
  EXPECT_EQ(plan_kind(1500, 0), Stage::Kind::kSearch);
  EXPECT_EQ(plan_kind(1001, 0.2), Stage::Kind::kSearch);
}

}  // namespace
}  // namespace driftfield
