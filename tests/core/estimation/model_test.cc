// Fits, appends, evaluation and storage, by either method.
#include "driftfield/model.h"

#include <gmock/gmock.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <numeric>
#include <random>

#include "driftfield/fit.h"
#include "tests/core/error_matchers.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

using ModelPointer = std::shared_ptr<const Model>;

Observations MakeObservations(const RowsView& states) {
  Observations observations(MakeSystem(states.cols()));
  observations.AddTrack("a", states, 0.05);
  return observations;
}

Rows SimulateHopf(Index rows) {
  return SimulateTrack(HopfDrift, Vector{{1, 0}}, {.row_count = rows, .noise_amplitude = 0.3});
}

class ModelTest : public testing::TestWithParam<Method> {
 protected:
  static ModelPointer FitRows(const RowsView& states, const Progress& progress = {}) {
    FitOptions options{GetParam()};
    if (GetParam() == Method::kPaper) options.paper.centres = 40;
    return Fit(MakeObservations(states), options, progress);
  }

  static Wanted RequestAllOutputs(const Model& model) {
    return {model.description().has_standard_errors, true, true};
  }
};
INSTANTIATE_TEST_SUITE_P(, ModelTest, testing::Values(Method::kAuto, Method::kPaper),
                         [](const auto& test) { return test.index == 0 ? "Auto" : "Paper"; });

TEST_P(ModelTest, EvaluatesTheDriftItsJacobianAndTheDiffusion) {
  const Rows states = SimulateHopf(8000);
  const ModelPointer model = FitRows(states);
  const Evaluation evaluation = model->Evaluate(states, RequestAllOutputs(*model));
  EXPECT_LT(ComputeRelativeDriftError(evaluation.drift, HopfDrift, states), 0.1);
  EXPECT_GT(std::accumulate(evaluation.inside.begin(), evaluation.inside.end(), 0), 0.98 * 8000);
  const Vector diffusion = evaluation.diffusion.colwise().mean();
  EXPECT_LT((diffusion - Vector{{0.045, 0, 0, 0.045}}).norm(), 0.006);

  Rows moved = states.topRows(1);
  moved(0, 1) += 1e-4;
  const Rows slope = (model->Evaluate(moved).drift - evaluation.drift.topRows(1)) / 1e-4;
  EXPECT_NEAR(evaluation.jacobians(0, 1), slope(0, 0), 2e-3);
  EXPECT_NEAR(evaluation.jacobians(0, 3), slope(0, 1), 2e-3);
}

TEST_P(ModelTest, DescribesItsData) {
  const auto decay = [](const Vector& x) { return Vector(-x); };
  const Description description =
      FitRows(SimulateTrack(decay, Vector{{0}}, {.noise_amplitude = 1}))->description();
  EXPECT_EQ(description.steps, 9999);
  EXPECT_EQ(description.typical_step, 0.05);
  EXPECT_EQ(description.sample.rows(), 2000);
  const Profile& profile = description.profiles.at(0);
  EXPECT_NEAR(profile.deviation, std::sqrt(0.5), 0.07);
  const double mass = std::accumulate(profile.histogram.begin(), profile.histogram.end(), 0.0);
  EXPECT_NEAR(mass * (profile.highest - profile.lowest) / profile.histogram.size(), 1, 1e-9);
  EXPECT_NEAR(profile.autocorrelation.at(4), std::exp(-4 * description.profile_lag), 0.1);
  EXPECT_NEAR(profile.residual_histogram.at(20), 0.395, 0.06);
  EXPECT_NEAR(profile.residual_autocorrelation.at(1), 0, 0.07);
}

TEST_P(ModelTest, IsIndependentOfThreadCountAndBatchSize) {
  const Rows states = SimulateHopf(30'000);
  const ModelPointer single_threaded = tbb::task_arena(1).execute([&] { return FitRows(states); });
  Observations pieces(MakeSystem(2));
  for (Index row = 0; row < states.rows(); row += 75) {
    pieces.AddTrack("a", states.middleRows(row, 75), 0.05);
  }
  const ModelPointer multi_threaded =
      Fit(std::move(pieces), single_threaded->description().options);
  EXPECT_TRUE(single_threaded->Serialize() == multi_threaded->Serialize());
  EXPECT_TRUE(tbb::task_arena(1).execute([&] { return single_threaded->Evaluate(states).drift; }) ==
              multi_threaded->Evaluate(states).drift);
}

TEST_P(ModelTest, RoundTripsBitForBit) {
  const Rows states = SimulateHopf(1000);
  const ModelPointer model = FitRows(states);
  const std::string bytes = model->Serialize();
  const ModelPointer copy = Model::Deserialize(bytes);
  EXPECT_TRUE(copy->Serialize() == bytes);
  const Evaluation a = model->Evaluate(2 * states, RequestAllOutputs(*model));
  const Evaluation b = copy->Evaluate(2 * states, RequestAllOutputs(*model));
  EXPECT_TRUE(a.drift == b.drift && a.inside == b.inside && a.diffusion == b.diffusion &&
              a.standard_errors == b.standard_errors && a.jacobians == b.jacobians);
  EXPECT_GT(model->MemoryBytes(), sizeof(double) * states.size());
}

TEST_P(ModelTest, CorruptBytesAreRejectedOrSafeToUse) {
  const Rows states = SimulateHopf(40);
  const std::string bytes = FitRows(states)->Serialize();
  std::mt19937_64 random(1);
  int rejected_count = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    EXPECT_THROW(Model::Deserialize(bytes.substr(0, random() % bytes.size())), Error);
    std::string corrupt = bytes;
    corrupt[random() % bytes.size()] = static_cast<char>(random() >> (trial % 2 == 0 ? 56 : 61));
    try {
      const ModelPointer model = Model::Deserialize(corrupt);
      EXPECT_EQ(model->Evaluate(states, RequestAllOutputs(*model)).drift.rows(), 40);
    } catch (const Error&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 100);

  std::string newer = bytes;
  ++newer[bytes.find("model") + 5];
  EXPECT_THAT([&] { Model::Deserialize(newer); }, ThrowsErrorContaining("newer release"));
}

TEST_P(ModelTest, AppendingToASmallModelEqualsOneFit) {
  const Rows states = SimulateHopf(1500);
  const ModelPointer first = Model::Deserialize(FitRows(states.topRows(500))->Serialize());
  const ModelPointer appended = Append(*first, MakeObservations(states.bottomRows(1000)));
  EXPECT_EQ(appended->description().steps, 1499);
  EXPECT_TRUE(appended->Evaluate(states).drift == FitRows(states)->Evaluate(states).drift);
}

TEST_P(ModelTest, AppendsImproveTheFitInBoundedMemory) {
  const Rows states =
      SimulateTrack(HopfDrift, Vector{{1, 0}},
                    {.row_count = 450'000, .noise_amplitude = 0.3, .substep_count = 1});
  const Rows points = states.bottomRows(5000);
  ModelPointer model = FitRows(states.topRows(25'000));
  const double first_error =
      ComputeRelativeDriftError(model->Evaluate(points).drift, HopfDrift, points);
  Index row_count = 25'000;
  for (const Index rows : {1, 999, 160'000, 2, 263'998}) {
    model = Model::Deserialize(
        Append(*model, MakeObservations(states.middleRows(row_count, rows)))->Serialize());
    row_count += rows;
    EXPECT_EQ(model->description().rows, row_count);
    EXPECT_EQ(model->description().steps, row_count - 1);
    EXPECT_EQ(model->description().tracks, 1);
  }
  EXPECT_LT(ComputeRelativeDriftError(model->Evaluate(points).drift, HopfDrift, points),
            0.6 * first_error);
  EXPECT_NEAR(model->description().equations.at(0).mean_diffusion, 0.045, 0.005);
  EXPECT_LT(model->MemoryBytes(), 4 << 20);
}

TEST_P(ModelTest, ProgressCanCancel) {
  const auto cancel = [](std::string_view, double) { throw Error(ErrorCode::kCancelled, "stop"); };
  EXPECT_THAT([&] { FitRows(SimulateHopf(500), cancel); }, ThrowsErrorContaining("stop"));
}

TEST_P(ModelTest, RejectsInvalidArguments) {
  Rows states = SimulateHopf(200);
  const ModelPointer model = FitRows(states);
  EXPECT_THAT([&] { model->Evaluate(Rows::Ones(1, 3)); }, ThrowsErrorContaining("3 columns"));
  EXPECT_THAT([&] { model->Evaluate(Rows::Constant(1, 2, NAN)); },
              ThrowsErrorContaining("'x1' is nan"));
  EXPECT_THAT([&] { Append(*model, MakeObservations(states.leftCols(1))); },
              ThrowsErrorContaining("1 coordinates"));
  EXPECT_THAT(
      [&] {
        Append(*model, Observations({{{"x1"}, {"y"}}}));
      },
      ThrowsErrorContaining("'y'"));
  EXPECT_THAT([&] { FitRows(states.topRows(5)); }, ThrowsErrorContaining("too few rows"));
  EXPECT_THAT([&] { FitRows(Rows::Random(100, 41)); }, ThrowsErrorContaining("`structure`"));
  states.col(1) = 1.8 * states.col(0).array() + 32;
  EXPECT_THAT([&] { FitRows(states); }, ThrowsErrorContaining("'x1' and 'x2' are the same"));
  states.col(1).setConstant(3);
  EXPECT_THAT([&] { FitRows(states); }, ThrowsErrorContaining("'x2' is constant"));

  Observations partial({MakeSystem(2).coordinates, {{0, 1}, {{0}, {1}}}});
  partial.AddUnitSnapshots(0, Rows::Random(50, 1), Rows::Random(50, 4), 1);
  EXPECT_THAT([&] { Fit(std::move(partial), {GetParam()}); },
              ThrowsErrorContaining("unit 1 (of coordinate 'x2') has no data"));
}

TEST(StandardErrorTest, GrowsAwayFromTheDataAndCoversTheBlend) {
  const ModelPointer model = Fit(MakeObservations(SimulateHopf(5000)));
  Rows points = Rows::Zero(5, 2);
  points.col(0) << 1, 3, 10, 1e3, 1e100;
  const Evaluation evaluation = model->Evaluate(points, {.standard_errors = true});
  EXPECT_TRUE(evaluation.standard_errors.allFinite());
  for (Index i = 1; i < points.rows(); ++i) {
    EXPECT_TRUE(
        (evaluation.standard_errors.row(i).array() > evaluation.standard_errors.row(i - 1).array())
            .all());
  }
  const Vector drift_error = evaluation.drift.row(2).transpose() - HopfDrift(points.row(2));
  EXPECT_LT(drift_error.norm(), 2 * evaluation.standard_errors.row(2).norm());
}

}  // namespace
}  // namespace driftfield
