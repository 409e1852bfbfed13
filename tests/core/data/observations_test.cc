#include "driftfield/observations.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "core/data/dataset_builder.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

using testing::ElementsAre;

const double kNan = std::nan("");

class MemorySpool : public Spool {
 public:
  explicit MemorySpool(std::vector<std::byte>& bytes) : bytes_(bytes) {}

  std::uint64_t Write(std::span<const std::byte> bytes) override {
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    return bytes_.size() - bytes.size();
  }
  void Read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    std::memcpy(bytes.data(), bytes_.data() + offset, bytes.size());
  }

 private:
  std::vector<std::byte>& bytes_;
};

// The dataset's rows, each followed by its step. Checks the chunks' overlaps on the way.
std::vector<double> FlattenDataset(const Dataset& dataset) {
  std::vector<double> flat;
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    const auto chunk = dataset.chunk(index);
    const Index n = chunk->states.rows();
    EXPECT_EQ(chunk->steps[n - 1], 0);
    if (index + 1 < dataset.chunk_count()) {
      const auto next = dataset.chunk(index + 1);
      const Index overlap = std::min(Chunk::kOverlap, next->states.rows());
      EXPECT_EQ(n - chunk->owned_row_count, overlap);
      EXPECT_THAT(Vector(chunk->states.bottomRows(overlap).reshaped()),
                  testing::Pointwise(testing::NanSensitiveDoubleEq(),
                                     Vector(next->states.topRows(overlap).reshaped())));
    }
    for (Index row = 0; row < chunk->owned_row_count; ++row) {
      for (const double value : chunk->states.row(row)) flat.push_back(value);
      flat.push_back(chunk->steps[row]);
    }
  }
  return flat;
}

Rows Column(std::initializer_list<double> values) { return Vector{values}; }

TEST(ObservationsTest, AStepSpansGapsAndCalls) {
  Observations observations(MakeSystem(1));
  observations.AddTrack("a", Column({kNan, 1, kNan}), 0.5);
  observations.AddTrack("", Column({7, 8}), std::vector{1.0, 4.0});
  observations.AddTrack("a", Column({kNan, 2}), 0.5);
  const auto dataset = std::move(observations).Finish();
  EXPECT_THAT(FlattenDataset(*dataset), ElementsAre(1, 1.5, 2, 0, 7, 3, 8, 0));
  EXPECT_THAT(dataset->counts(), testing::FieldsAre(7, 3, 2, 2, 4.5, 0));
}

TEST(ObservationsTest, UnwrapsAnglesAlongEachTrackOnly) {
  Observations observations({{{"phi", 360}}});
  observations.AddTrack("a", Column({350, 10}), 1);
  observations.AddSnapshots(Column({5, 355, 340, 0}), 1);
  observations.AddTrack("a", Column({30}), 1);
  const auto dataset = std::move(observations).Finish();
  EXPECT_THAT(FlattenDataset(*dataset),
              ElementsAre(350, 1, 370, 1, 390, 0, 5, 1, -5, 1, -20, 1, 0, 0));
  EXPECT_FALSE(dataset->is_signed_angle(0));
}

TEST(ObservationsTest, KeepsEveryRowAroundTheSizeOfAChunk) {
  for (Index rows = 2046; rows <= 2053; ++rows) {
    Observations observations(MakeSystem(1));
    observations.AddTrack("", Vector::LinSpaced(rows, 1, rows), 2);
    std::vector<double> expected;
    for (Index row = 1; row <= rows; ++row) {
      expected.insert(expected.end(), {1.0 * row, row < rows ? 2.0 : 0.0});
    }
    EXPECT_EQ(FlattenDataset(*std::move(observations).Finish()), expected);
  }
}

TEST(ObservationsTest, DatasetIsIndependentOfBatchingInterleavingSpoolingAndAppends) {
  constexpr int kTracks = 3;
  constexpr Index kRows = 2500;
  const System system{{{"x"}, {"phi", 3}}};
  for (int seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    std::vector<Rows> tracks;
    std::vector<double> times{0};
    while (std::ssize(times) < kRows) times.push_back(times.back() + 0.25 * (1 + random() % 4));
    for (int k = 0; k < kTracks; ++k) {
      tracks.emplace_back(SampleNormalMatrix(kRows, 2, random));
      for (int gap = 0; gap < 200 * (seed % 2); ++gap) {
        tracks[k].row(random() % kRows).setConstant(kNan);
        tracks[k](random() % kRows, gap % 2) = kNan;
      }
    }
    const auto add = [&](Observations& to, int k, Index first, Index count) {
      const auto states = tracks[k].middleRows(first, count);
      if (k == 0) return to.AddTrack("stepped", states, 0.5);
      to.AddTrack(std::to_string(k), states, std::span(times).subspan(first, count));
    };
    Observations whole(system);
    for (int k = 0; k < kTracks; ++k) add(whole, k, 0, kRows);

    std::vector<std::byte> spooled;
    Observations early(system);
    Observations late(system, std::make_unique<MemorySpool>(spooled), 10'000);
    std::vector<Index> done(kTracks);
    for (int call = 0; done != std::vector(kTracks, kRows); ++call) {
      const int k = call < kTracks ? call : static_cast<int>(random() % kTracks);
      const Index count = std::min<Index>(1 + random() % (seed < 6 ? 3 : 400), kRows - done[k]);
      add(call < 5 * (seed % 3) ? early : late, k, done[k], count);
      done[k] += count;
    }
    const auto joined =
        JoinDatasets(CopyAllRows(*std::move(early).Finish()), *std::move(late).Finish());
    EXPECT_THAT(FlattenDataset(*joined),
                testing::Pointwise(testing::NanSensitiveDoubleNear(1e-12),
                                   FlattenDataset(*std::move(whole).Finish())))
        << "seed " << seed;
    EXPECT_FALSE(spooled.empty());
  }
}

TEST(ObservationsTest, AppendedTrackWhoseTimesRestartIsANewTrack) {
  const auto dataset = [](const Rows& states) {
    Observations observations(MakeSystem(1));
    observations.AddTrack("a", states, std::vector{0.0, 1.0});
    return std::move(observations).Finish();
  };
  EXPECT_THAT(FlattenDataset(
                  *JoinDatasets(CopyAllRows(*dataset(Column({1, 2}))), *dataset(Column({3, 4})))),
              ElementsAre(1, 1, 2, 0, 3, 1, 4, 0));
}

TEST(ObservationsTest, WideRowsMakeShortChunks) {
  Observations observations(MakeSystem(10'000));
  observations.AddTrack("", Rows::Ones(70, 10'000), 1);
  const auto dataset = std::move(observations).Finish();
  EXPECT_EQ(dataset->chunk_count(), 3);
  EXPECT_EQ(dataset->counts().steps, 69);
}

TEST(ObservationsTest, SubsamplingIsUniformAndCreatesNoStep) {
  Observations observations(MakeSystem(1));
  observations.AddTrack("", Vector::LinSpaced(100'000, 0, 99'999), 1);
  const auto dataset = std::move(observations).Finish();
  for (const double fraction : {0.1, 0.7, 0.999}) {
    const Chunk kept = SubsampleRows(*dataset, fraction, 5).rows;
    EXPECT_NEAR(kept.owned_row_count, fraction * 100'000, 1);
    EXPECT_NEAR(kept.states.mean(), 50'000, 5'000);
    EXPECT_LT((kept.steps.array() == 0).count(), 40);
    for (Index row = 0; row + 1 < kept.owned_row_count; ++row) {
      ASSERT_TRUE(kept.steps[row] == 0 || kept.states(row + 1) == kept.states(row) + 1);
    }
  }
}

TEST(ObservationsTest, RejectsInvalidInputByNameAndStoresNoneOfIt) {
  Observations o(MakeSystem(1));
  o.AddTrack("a", Column({1, 2}), std::vector{0.0, 1.0});
  EXPECT_THAT(
      [&] {
        o.AddTrack("a", Column({1, INFINITY}), 1);
      },
      ThrowsErrorContaining("row 4 (track 'a'): coordinate 'x1' is inf"));
  EXPECT_THAT([&] { o.AddTrack("a", Column({1}), std::vector{1.0}); },
              ThrowsErrorContaining("must increase"));
  EXPECT_THAT([&] { o.AddTrack("b", Column({1}), std::vector{kNan}); },
              ThrowsErrorContaining("time is nan"));
  EXPECT_THAT([&] { o.AddTrack("b", Column({1}), 0.0); },
              ThrowsErrorContaining("must be positive"));
  EXPECT_THAT([&] { o.AddTrack("b", Rows::Ones(2, 2), 1); }, ThrowsErrorContaining("2 columns"));
  EXPECT_THAT(
      [&] {
        o.AddSnapshots(Column({1, 2, 3}), 1);
      },
      ThrowsErrorContaining("must have four"));
  EXPECT_THAT([&] { o.AddUnitSnapshots(0, Column({1}), Rows::Ones(1, 4), 1); },
              ThrowsErrorContaining("declared structure"));
  EXPECT_THAT(FlattenDataset(*std::move(o).Finish()), ElementsAre(1, 1, 2, 0));
}

TEST(ObservationsTest, RejectsInvalidSystems) {
  const auto with = [](const Structure& structure) {
    return [=] { Observations({MakeSystem(2).coordinates, structure}); };
  };
  EXPECT_THAT(with({{0, 0}, {{0}, {2}}}),
              ThrowsErrorContaining("input index 2 of coordinate 'x2'"));
  EXPECT_THAT(with({{1, 1}, {{0}, {1}}}), ThrowsErrorContaining("unit 0 has no coordinate"));
  EXPECT_THAT(with({{0, 0}, {{0}, {0, 1}}}), ThrowsErrorContaining("share unit 0"));
  EXPECT_THAT(with(Structure::Ring(2, {-1, 1})), ThrowsErrorContaining("twice"));
  EXPECT_THAT([] { Observations({{{"x"}, {"x"}}}); }, ThrowsErrorContaining("both named 'x'"));
  EXPECT_THAT([] { Observations({{{"x", -1}}}); }, ThrowsErrorContaining("period"));
  EXPECT_THAT([] { Observations({{{"\xb5m"}}}); }, ThrowsErrorContaining("UTF-8"));
  EXPECT_NO_THROW(Observations({{{"µm"}}}));
}

}  // namespace
}  // namespace driftfield
