#include "core/data/complete_rows.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "core/data/dataset_slice.h"
#include "driftfield/observations.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

const double kMissing = std::nan("");
const System kSystemWithErrors{.coordinates = {{"x"}, {"y", 0, "y_error"}}};

TEST(PartialRows, StayInTheChunks) {
  Observations observations(kSystemWithErrors);
  observations.AddTrack("", Rows{{1, kMissing, kMissing}, {kMissing, kMissing, 9}, {2, 3, 0.5}}, 1);
  const auto dataset = std::move(observations).Finish();
  EXPECT_EQ(dataset->counts().partial_rows, 1);
  EXPECT_EQ(dataset->counts().gap_rows, 1);
  const auto chunk = dataset->chunk(0);
  EXPECT_THAT(chunk->states.reshaped(),
              testing::ElementsAre(1, 2, testing::IsNan(), 3, testing::IsNan(), 0.5));
  EXPECT_THAT(chunk->steps, testing::ElementsAre(2, 0));
}

TEST(PartialRows, AreGapsUnderADeclaredStructure) {
  System system = MakeSystem(2);
  system.structure = Structure::Ring(2, {0});
  Observations observations(system);
  observations.AddTrack("", Rows{{1, 2}, {3, kMissing}, {5, 6}}, 1);
  const auto dataset = std::move(observations).Finish();
  EXPECT_EQ(dataset->counts().gap_rows, 1);
  EXPECT_EQ(SelectCompleteRows(*dataset), nullptr);
}

TEST(ErrorBars, MustBePresentAndNotNegative) {
  for (const double error : {-0.1, kMissing}) {
    Observations observations(kSystemWithErrors);
    EXPECT_THAT(
        [&] {
          observations.AddTrack("", Rows{{1, 2, 0}, {1, 2, error}}, 1);
        },
        testing::AllOf(ThrowsErrorContaining("row 2"), ThrowsErrorContaining("'y_error'")));
  }
}

// Steps are multiples of 1/4, so their sums are exact.
TEST(SelectCompleteRows, EqualsTheDatasetInWhichPartialRowsAreGaps) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const double period = seed % 2 == 0 ? 0 : 4;
    Observations partial({.coordinates = {{"x", period}, {"y", 0, "y_error"}}});
    Observations expected({.coordinates = {{"x", period}, {"y"}}});
    std::array<double, 4> clocks{};
    for (int piece = 0; piece < 12; ++piece) {
      const std::size_t track = random() % clocks.size();
      Rows rows = SampleNormalMatrix(1 + random() % (seed < 5 ? 1500 : 4), 3, random);
      rows.col(2).setOnes();
      for (double& value : rows.leftCols(2).reshaped()) {
        if (random() % 4 == 0) value = kMissing;
      }
      Rows gaps = rows.leftCols(2);
      for (auto row : gaps.rowwise()) {
        if (row.hasNaN()) row.setConstant(kMissing);
      }
      std::vector<double> times(rows.rows());
      for (double& time : times) time = clocks[track] += 0.25 * (1 + random() % 3);
      const std::string name(track, 'a');
      if (track % 2 == 0) {
        partial.AddTrack(name, rows, times);
        expected.AddTrack(name, gaps, times);
      } else {
        partial.AddTrack(name, rows, 0.25);
        expected.AddTrack(name, gaps, 0.25);
      }
    }
    const auto actual_dataset = SelectCompleteRows(*std::move(partial).Finish());
    const auto expected_dataset = std::move(expected).Finish();
    ASSERT_EQ(SelectCompleteRows(*expected_dataset), nullptr);
    EXPECT_EQ(actual_dataset->system(), expected_dataset->system());
    const auto [rows, gap_rows, tracks, steps, duration, partial_rows] = expected_dataset->counts();
    EXPECT_THAT(actual_dataset->counts(),
                testing::FieldsAre(rows, gap_rows, tracks, steps, duration, 0));

    const DatasetSlice actual = CopyAllRows(*actual_dataset);
    const DatasetSlice reference = CopyAllRows(*expected_dataset);
    ASSERT_EQ(actual.rows.steps, reference.rows.steps);
    // A track's angles may differ by whole periods, but by the same number along the track.
    const Matrix difference = actual.rows.states - reference.rows.states;
    for (Index row = 0; row < difference.rows(); ++row) {
      EXPECT_EQ(difference(row, 1), 0);
      EXPECT_NEAR(period > 0 ? std::remainder(difference(row, 0), period) : difference(row, 0), 0,
                  1e-12);
      if (reference.rows.steps[row] > 0) {
        EXPECT_NEAR(difference(row + 1, 0), difference(row, 0), 1e-12);
      }
    }
    ASSERT_EQ(actual.named_tracks.size(), reference.named_tracks.size());
    for (std::size_t i = 0; i < reference.named_tracks.size(); ++i) {
      const NamedTrack& track = reference.named_tracks[i];
      EXPECT_THAT(actual.named_tracks[i],
                  testing::FieldsAre(track.name, track.begin, track.rows,
                                     testing::NanSensitiveDoubleEq(track.first_time),
                                     testing::NanSensitiveDoubleEq(track.last_time),
                                     track.leading_gap_duration, track.trailing_gap_duration));
    }
  }
}

}  // namespace
}  // namespace driftfield
