// Estimators without a measurement model read a partial row as a gap.
#include <gmock/gmock.h>

#include <cmath>

#include "driftfield/fit.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

// A fit of 21,000 rows, an incremental append, and an append that refits.
std::vector<std::shared_ptr<const Model>> FitAndAppend(const Rows& rows) {
  const FitOptions options{
      .method = Method::kPaper,
      .paper = {.kernel_bandwidth = 20, .markov_bandwidth = 0.1, .ridge = 1e-4, .centres = 20}};
  std::vector<std::shared_ptr<const Model>> models;
  for (const auto& [first, count] : {std::pair(0, 21'000), {21'000, 500}, {21'500, 3000}}) {
    Observations observations(MakeSystem(2));
    observations.AddTrack("a", rows.middleRows(first, count), 0.0625);
    const auto model = models.empty() ? Fit(std::move(observations), options)
                                      : Append(*models.back(), std::move(observations));
    models.push_back(Model::Deserialize(model->Serialize()));
  }
  return models;
}

TEST(PartialRows, AreGapsToThePapersMethod) {
  Rows partial =
      SimulateTrack(HopfDrift, Vector{{1, 0}}, {.row_count = 24'500, .time_step = 0.0625});
  Rows gaps = partial;
  // These include the last row of each fit and append.
  for (Index row = 49; row < partial.rows(); row += 50) {
    partial(row, row / 50 % 2) = std::nan("");
    gaps.row(row).setConstant(std::nan(""));
  }
  const auto actual = FitAndAppend(partial);
  const auto expected = FitAndAppend(gaps);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Description& description = actual[i]->description();
    EXPECT_EQ(description.gap_rows, description.rows / 50);
    EXPECT_EQ(description.partial_rows, 0);
    EXPECT_EQ(description.steps, expected[i]->description().steps);
    EXPECT_EQ(description.duration, expected[i]->description().duration);
    EXPECT_EQ(actual[i]->Evaluate(gaps.topRows(40)).drift,
              expected[i]->Evaluate(gaps.topRows(40)).drift);
  }
}

}  // namespace
}  // namespace driftfield
