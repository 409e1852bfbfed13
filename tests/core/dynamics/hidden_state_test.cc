// Second-order models and colored noise, built by hand, against closed-form results.
#include <gmock/gmock.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "core/data/second_order_system.h"
#include "known_models.h"
#include "tests/core/error_matchers.h"

namespace driftfield::known {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// x'' = force(x, x') + white noise.
ModelData MakeSecondOrderModel(std::vector<PolynomialTerm> force, double diffusion) {
  force.push_back({0, 1, {1}});
  ModelData model = MakePolynomialModel(2, force);
  model.units[0].log_diffusion =
      MakePolynomialField(2, {{0, kPositionLogDiffusion, {}}, {1, std::log(diffusion), {}}});
  model.description.system = MakeSecondOrderSystem({.coordinates = {{"x"}}});
  model.description.order = 2;
  return model;
}

// x'' = -4 x - x' + noise with D = 2: var x = 1 / 2 and var x' = 2.
ModelData MakeOscillator() { return MakeSecondOrderModel({{1, -4, {0}}, {1, -1, {1}}}, 2); }

// x' = -rate x + eta + noise, where eta has variance 1.
ModelData MakeColoredModel(double rate, double correlation_time, double diffusion) {
  ModelData model = MakePolynomialModel(1, {{0, -rate, {0}}}, diffusion);
  model.colored_noise = {Vector::Constant(1, correlation_time), Vector::Ones(1)};
  return model;
}

Rows SimulateFinalStates(const ModelData& model, const Vector& start, SimulationOptions options) {
  Rows states(options.paths, start.size());
  options.step = options.duration;
  SimulatePaths(Model(model), start, options,
                [&](const PathPiece& piece) { states.row(piece.path) = piece.states.row(1); });
  return states;
}

// Allows 4 standard errors of the mean square of Gaussian values, and the scheme's bias of 0.5%.
void ExpectMeanSquare(const Vector& values, double expected) {
  const auto count = static_cast<double>(values.size());
  EXPECT_NEAR(values.squaredNorm() / count, expected,
              (4 * std::sqrt(2 / count) + 0.005) * expected);
}

TEST(SecondOrderModel, PositionsHaveZeroDiffusion) {
  const Evaluation values = Model(MakeOscillator()).Evaluate(Rows{{1, 3}}, {.diffusion = true});
  EXPECT_EQ(values.drift, (Rows{{3, -7}}));
  EXPECT_THAT(values.diffusion.reshaped(),
              testing::ElementsAre(0, 0, 0, testing::DoubleNear(2, 1e-9)));
}

TEST(SecondOrderModel, RejectsPositionsWithoutVelocities) {
  const Model model(MakeOscillator());
  const auto names_the_remedies =
      testing::AllOf(ThrowsErrorContaining("x_dot"), ThrowsErrorContaining("--order 1"));
  EXPECT_THAT([&] { model.Evaluate(Rows{{1.0}}); }, names_the_remedies);
  EXPECT_THAT([&] { SimulatePaths(model, Vector::Ones(1), {.duration = 1, .step = 1}, {}); },
              names_the_remedies);
}

TEST(SecondOrderModel, SimulationReachesTheStationaryVariances) {
  const Rows states =
      SimulateFinalStates(MakeOscillator(), Vector::Zero(2), {.duration = 10, .paths = 20'000});
  ExpectMeanSquare(states.col(0), 0.5);
  ExpectMeanSquare(states.col(1), 2);
}

TEST(SecondOrderModel, FirstPassageFromRestResolvesANearbyRegion) {
  // x = cos(2 t) falls to `level` at acos(level) / 2.
  const Model model(MakeSecondOrderModel({{1, -4, {0}}}, 1e-12));
  for (const double level : {0.0, 0.9995}) {
    const Passage passage =
        FirstPassage(model, Vector{{1, 0}}, {.duration = 5, .paths = 4},
                     {Vector::Constant(2, -kUnbounded), Vector{{level, kUnbounded}}});
    EXPECT_NEAR(passage.mean, std::acos(level) / 2, 0.01 * std::acos(level) / 2) << level;
  }
}

TEST(SecondOrderModel, FixedPointErrorsFollowFromTheForce) {
  // The force x - x^3 - x' has the standard error 0.02, and the slope -2 at x = +-1 and 1 at x = 0.
  ModelData data = MakeSecondOrderModel({{1, 1, {0}}, {1, -1, {0, 0, 0}}, {1, -1, {1}}}, 0.3);
  data.units[0].uncertainty = {{}, {{MakeMonomialTerm(kConstant)}, Matrix::Constant(1, 1, 0.02)}};
  data.description.has_standard_errors = true;
  const Rows track = SampleTrack(data, Vector{{1, 0}}, 5000, 0.2, 1);
  const std::vector<FixedPoint> points = FindFixedPoints(Model(AddSupport(data, track)));
  ASSERT_EQ(points.size(), 3);
  for (int i = 0; i < 3; ++i) {
    EXPECT_NEAR(points[i].position[0], i - 1, 1e-8);
    EXPECT_EQ(points[i].position[1], 0);
    EXPECT_NEAR(points[i].standard_error[0], i == 1 ? 0.02 : 0.01, 1e-6);
    EXPECT_EQ(points[i].standard_error[1], 0);
    EXPECT_EQ(points[i].stability, i == 1 ? Stability::kSaddle : Stability::kStable);
    EXPECT_EQ(points[i].evidence, Evidence::kEstablished);
  }
}

TEST(ColoredNoise, AddsItsStationaryVarianceAtAnyCorrelationTime) {
  for (const double tau : {1e-3, 0.3, 30.0}) {
    const double diffusion = 0.2 * tau / (1 + tau);
    const Rows states = SimulateFinalStates(MakeColoredModel(1, tau, diffusion), Vector::Zero(1),
                                            {.duration = 8, .paths = 20'000});
    ExpectMeanSquare(states.col(0), tau / (1 + tau) + diffusion);
  }
}

TEST(ColoredNoise, FanSummarizesTheSamePathsOnAnyThreadCount) {
  // The fan resumes its paths between batches of 2^20 values.
  const ModelData model = MakeColoredModel(1, 2, 0.01);
  const SimulationOptions options{.duration = 3, .step = 0.01, .paths = 5000, .seed = 3};
  double fan_mean = 0;
  tbb::task_arena(1).execute([&] {
    ForecastFan(Model(model), Vector::Ones(1), options, {},
                [&](const FanPiece& piece) { fan_mean = piece.mean(Eigen::last, 0); });
  });
  PathRecorder recorder;
  SimulatePaths(Model(model), Vector::Ones(1), options, recorder.MakeSink());
  double path_mean = 0;
  for (const PathRecorder::Path& path : recorder.paths)
    path_mean += path.states(Eigen::last, 0) / 5000;
  EXPECT_NEAR(fan_mean, path_mean, 1e-12);
}

TEST(ColoredNoise, DrivesFirstPassage) {
  // With a nearly constant eta, x = eta t reaches 1 by t = 2 if eta > 1 / 2.
  constexpr Index kPaths = 10'000;
  const Passage passage = FirstPassage(Model(MakeColoredModel(0, 1e6, 1e-12)), Vector::Zero(1),
                                       {.duration = 2, .paths = kPaths},
                                       {Vector::Ones(1), Vector::Constant(1, kUnbounded)});
  const double expected = std::erfc(0.5 / std::numbers::sqrt2) / 2;
  EXPECT_NEAR(static_cast<double>(passage.arrived) / kPaths, expected,
              4 * std::sqrt(expected * (1 - expected) / kPaths));
}

}  // namespace
}  // namespace driftfield::known
