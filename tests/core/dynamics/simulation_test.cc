#include <Random123/threefry.h>
#include <gtest/gtest.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/dynamics/normals.h"
#include "known_models.h"
#include "tests/core/simd_target_test.h"

namespace driftfield::known {
namespace {

constexpr double kPi = std::numbers::pi;

Rows SimulateToEnd(const ModelData& model, const Vector& start, SimulationOptions options) {
  Rows ends(options.paths, start.size());
  options.step = options.duration;
  SimulatePaths(Model(model), start, options,
                [&](const PathPiece& piece) { ends.row(piece.path) = piece.states.row(1); });
  return ends;
}

ModelData MakeDecayModel() { return MakePolynomialModel(1, {{0, -1, {0}}}, 1); }

class NormalsTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(NormalsTest);

TEST_P(NormalsTest, MatchTheReferenceGenerator) {
  constexpr Index kCount = 4 * kNormalsBlock;
  std::vector<std::uint32_t> paths(kCount), coordinates(kCount);
  for (std::uint32_t i = 0; i < kCount; ++i) paths[i] = i * i, coordinates[i] = i % 3;
  Matrix normals(kCount, 4);
  FillNormals((7ULL << 32) + 5, (2ULL << 32) + 9, paths.data(), coordinates.data(), kCount,
              normals.data());
  for (Index i = 0; i < kCount; ++i) {
    const auto substring = threefry4x32_R(13, {{paths[i], coordinates[i], 9, 2}}, {{5, 7, 0, 0}});
    for (const int pair : {0, 2}) {
      const double radius = std::sqrt(-2 * std::log((substring.v[pair] + 0.5) * 0x1p-32));
      const double angle = substring.v[pair + 1] * 0x1p-31 * kPi;
      EXPECT_NEAR(normals(i, pair), radius * std::cos(angle), 1e-5);
      EXPECT_NEAR(normals(i, pair + 1), radius * std::sin(angle), 1e-5);
    }
  }
}

TEST(Simulation, BiasFallsAsTheSquareOfTheStep) {
  const auto bias = [](double inner_step) {
    const SimulationOptions options{.duration = 1, .paths = 20'000, .inner_step = inner_step};
    return SimulateToEnd(MakeDecayModel(), Vector{{1000.0}}, options).mean() -
           1000 / std::numbers::e;
  };
  EXPECT_NEAR(bias(0.1) / bias(0.05), 4, 0.6);
}

// With D = exp(a x) / 2 and V = a exp(a x) / 4, exp(-a x / 2) is a Brownian motion of variance
// a^2 t / 4. Euler's scheme is biased here, and so is any that reads the noise as Stratonovich's.
TEST(Simulation, StateDependentNoiseIsItos) {
  constexpr double kA = 0.5;
  ModelData model = MakePolynomialModel(1, {{0, kA / 4, {}},
                                            {0, kA * kA / 4, {0}},
                                            {0, std::pow(kA, 3) / 8, {0, 0}},
                                            {0, std::pow(kA, 4) / 24, {0, 0, 0}}});
  model.units[0].log_diffusion = MakePolynomialField(1, {{0, std::log(0.5), {}}, {0, kA, {0}}});
  const Rows ends = SimulateToEnd(model, Vector::Zero(1),
                                  {.duration = 0.25, .paths = 400'000, .inner_step = 0.125});
  const Eigen::ArrayXd motion = ((-kA / 2 * ends.col(0)).array().exp() - 1) / (kA / 4);
  EXPECT_NEAR(motion.mean(), 0, 0.006);
  EXPECT_NEAR(motion.square().mean(), 1, 0.009);
  EXPECT_NEAR(motion.cube().mean(), 0, 0.04);  // Euler's is -0.19.
}

TEST(Simulation, NoisesHaveTheirCorrelation) {
  ModelData model = MakePolynomialModel(3, {}, 0.5);
  model.noise_correlation = Matrix{{1, 0.8, -0.3}, {0.8, 1, 0}, {-0.3, 0, 1}};
  const SimulationOptions options{.duration = 1, .paths = 100'000, .inner_step = 0.5};
  const Rows constant = SimulateToEnd(model, Vector::Zero(3), options);
  EXPECT_LT((constant.transpose() * constant / 1e5 - model.noise_correlation).norm(), 0.03);

  // x3 now moves steadily, and D_11 = exp(x3) / 2 grows with it.
  model.units[0].drift = MakePolynomialField(3, {{2, 1, {}}});
  model.units[0].log_diffusion = MakePolynomialField(
      3, {{0, std::log(0.5), {}}, {0, 1, {2}}, {1, std::log(0.5), {}}, {2, -40, {}}});
  const Rows varying =
      SimulateToEnd(model, Vector::Zero(3), {.duration = 1, .paths = 100'000, .inner_step = 0.25});
  EXPECT_NEAR(varying.col(0).squaredNorm() / 1e5, std::numbers::e - 1, 0.03);
  EXPECT_NEAR(varying.col(0).dot(varying.col(1)) / 1e5, 0.8 * 2 * (std::exp(0.5) - 1), 0.02);
}

TEST(Simulation, ChosenStepsReproduceTheStationaryDensity) {
  const ModelData model = AddSupport(
      MakeDoubleWellModel(), SampleTrack(MakeDoubleWellModel(), Vector::Ones(1), 20'000, 0.1, 1));
  const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(2001, -3, 3);
  const Eigen::ArrayXd density = ((x.square() / 2 - x.pow(4) / 4) / 0.25).exp();
  const Rows ends = SimulateToEnd(model, Vector::Ones(1), {.duration = 8, .paths = 50'000});
  EXPECT_NEAR(ends.squaredNorm() / 5e4, (density * x.square()).sum() / density.sum(), 0.01);
}

TEST(Simulation, APathDependsOnlyOnItsSeedAndNumber) {
  const auto run = [](int threads, Index paths, std::uint64_t seed) {
    return tbb::task_arena(threads).execute([&] {
      return SimulateToEnd(MakeHopfModel(), Vector{{1.0, 0.0}},
                           {.duration = 1, .paths = paths, .seed = seed});
    });
  };
  const Rows many = run(1, 1000, 3);
  EXPECT_EQ(run(tbb::task_arena::automatic, 1000, 3), many);
  EXPECT_LT((run(1, 3, 3) - many.topRows(3)).norm(), 1e-12);
  EXPECT_NE(run(1, 1, 4)(0), many(0));
}

TEST(Simulation, TheFanSummarisesTheSamePaths) {
  const Model model(MakeHopfModel(0.1));
  const SimulationOptions options{
      .duration = 10.005, .step = 0.01, .paths = 1001, .inner_step = 0.004};
  PathRecorder recorder;
  const auto summary = SimulatePaths(model, Vector{{1.0, 0.0}}, options, recorder.MakeSink());
  EXPECT_EQ(summary.steps, 1001 * (3000 + 2));
  Index row = 0;
  ForecastFan(model, Vector{{1.0, 0.0}}, options, {0.9, 0, 0.5005, 1}, [&](const FanPiece& piece) {
    for (Index i = 0; i < piece.mean.rows(); ++i, ++row) {
      if (row % 91 != 0) continue;
      Vector y(1001);
      for (Index path = 0; path < 1001; ++path) y[path] = recorder.paths[path].states(row, 1);
      std::sort(y.begin(), y.end());
      EXPECT_EQ(piece.times[i], recorder.paths[0].times[row]);
      EXPECT_NEAR(piece.mean(i, 1), y.mean(), 1e-9);
      const Rows expected{{y[900], y[0], (y[500] + y[501]) / 2, y[1000]}};
      EXPECT_LT((piece.quantiles(i, {1, 3, 5, 7}) - expected).norm(), 1e-9);
    }
  });
  EXPECT_EQ(row, 1002);
}

TEST(FirstPassage, MatchesTheExactIntegralForADoubleWell) {
  constexpr double kDiffusion = 0.25;
  constexpr double kDx = 1e-4;
  double inner = 0;
  double exact = 0;
  for (int i = 0; i < 50'000; ++i) {
    const double x = -4 + (i + 0.5) * kDx;
    const double weight = std::exp((x * x / 2 - x * x * x * x / 4) / kDiffusion);
    inner += weight * kDx;
    if (x > -1) exact += inner / weight / kDiffusion * kDx;
  }
  const Model model(AddSupport(
      MakeDoubleWellModel(), SampleTrack(MakeDoubleWellModel(), Vector::Ones(1), 20'000, 0.1, 1)));
  const Passage passage = FirstPassage(model, Vector{{-1.0}}, {.duration = 1e9, .paths = 20'000},
                                       {Vector{{1.0}}, Vector{{INFINITY}}});
  EXPECT_EQ(passage.arrived, 20'000);
  EXPECT_LT(passage.standard_error, 0.008 * exact);
  EXPECT_NEAR(passage.mean, exact, 3 * passage.standard_error);
}

TEST(FirstPassage, CountsCrossingsWithinAStep) {
  // Brownian motion reaches a point at distance 1 by time 1 with probability erfc(1 / sqrt 2).
  const Model model(MakePolynomialModel(1, {}, 0.5));
  const Passage passage = FirstPassage(model, Vector::Zero(1), {.duration = 1, .paths = 40'000},
                                       {Vector{{-1.0}}, Vector{{-1.0}}});
  EXPECT_NEAR(passage.arrived / 4e4, std::erfc(std::sqrt(0.5)), 0.008);
  EXPECT_TRUE(std::isinf(passage.median));
}

TEST(FirstPassage, ReachesAnArcFromBothSides) {
  const Model model(MakePolynomialModel(1, {}, 0.5, 2 * kPi));
  const Region arc{Vector{{1.0}}, Vector{{2.0}}};
  const Passage passage =
      FirstPassage(model, Vector{{4 * kPi}}, {.duration = 1e6, .paths = 10'000}, arc);
  EXPECT_NEAR(passage.mean, 1 * (2 * kPi - 2), 4 * passage.standard_error);
  EXPECT_EQ(FirstPassage(model, Vector{{1.5 - 2 * kPi}}, {.duration = 1}, arc).times[0], 0);
}

TEST(Simulation, RejectsInvalidRequests) {
  const Model model(MakeDecayModel());
  const Vector start{{0.0}};
  const auto ignore = [](const auto&) {};
  const auto paths = [&](const SimulationOptions& options) {
    return [&, options] { SimulatePaths(model, start, options, ignore); };
  };
  ExpectError(paths({.duration = -1, .step = 1}), "duration");
  ExpectError(paths({.duration = 1, .step = 1, .paths = 0}), "paths");
  ExpectError(paths({.duration = 1e300, .step = 1e299}), "limit", ErrorCode::kLimitExceeded);
  ExpectError(paths({.duration = 1e5, .step = 1e5, .inner_step = 10}), "too long");
  ExpectError([&] { ForecastFan(model, start, {.duration = 1, .step = 1}, {95}, ignore); }, "95");
  ExpectError(
      [&] {
        FirstPassage(model, start, {.duration = 1}, {Vector{{2.0}}, Vector{{1.0}}});
      },
      "no value of x1");
  ExpectError(
      [&] {
        FirstPassage(model, start, {.duration = 1e12, .max_steps = 10'000},
                     {Vector{{50.0}}, Vector{{60.0}}});
      },
      "limit", ErrorCode::kLimitExceeded);
}

}  // namespace
}  // namespace driftfield::known
