#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <tbb/task_arena.h>

#include <numbers>

#include "core/analysis/markov_chain.h"
#include "driftfield/analysis.h"
#include "tests/core/analysis/known_landscapes.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield::known {
namespace {

constexpr double kPi = std::numbers::pi;

double ComputeWellPotential(double x) { return std::pow(x * x - 1, 2); }  // For D = 1/4.

// The mean time from -end to end in the double well with D = 1/4, by quadrature.
double ComputeWellPassageTime(double end) {
  constexpr double kStep = 1e-4;
  double mass = 0;
  double time = 0;
  for (int i = 0; - 3 + i * kStep < end; ++i) {
    const double x = -3 + i * kStep;
    mass += std::exp(-ComputeWellPotential(x)) * kStep;
    if (x > -end) time += 4 * std::exp(ComputeWellPotential(x)) * mass * kStep;
  }
  return time;
}

TEST(MarkovChainTest, KeepsRelativeAccuracyBeyondTheRangeOfDoubles) {
  MarkovChain chain{.state_count = 400};
  for (Index i = 0; i < 400; ++i) chain.ranks.push_back(i);
  // Two wells of equal depth, with a barrier of 1,990 between them.
  for (Index i = 0; i < 398; ++i)
    chain.edges.push_back({i, i + 1, std::exp(i < 199 ? -10 : 10), 1});
  chain.edges.push_back({398, 399, 1, 1});
  const Vector logarithms = chain.SolveLogStationary();
  EXPECT_NEAR(logarithms[0] - logarithms[199], 1990, 1e-8);
  EXPECT_NEAR(logarithms[0], logarithms[399], 1e-8);
}

TEST(LandscapeTest, MatchesTheDoubleWellsBoltzmannDensity) {
  const Model model(AddOwnSupport(MakeDoubleWellModel(), Vector::Ones(1)));
  const Rows points = Vector::LinSpaced(13, -1.5, 1.5);
  const Landscape landscape = ComputeLandscape(model, points);
  constexpr double kNormalizer = 1.97373;  // The integral of exp(-(x^2 - 1)^2).
  for (Index i = 0; i < points.rows(); ++i)
    EXPECT_NEAR(landscape.potential[i], ComputeWellPotential(points(i)) + std::log(kNormalizer),
                1e-3);
  EXPECT_TRUE(landscape.current.isZero(0));
  EXPECT_EQ(landscape.summary.fit_error, FitError::kNone);
  EXPECT_TRUE(landscape.potential_standard_error.array().isNaN().all());
  EXPECT_FALSE(landscape.differs_from_fixed_points);

  ASSERT_EQ(landscape.states.size(), 2);
  EXPECT_NEAR(landscape.states[0].position[0], -1, 1e-3);
  EXPECT_NEAR(landscape.states[1].barrier.value, 1, 1e-3);
  EXPECT_NEAR(landscape.states[1].occupancy.value, 0.5, 1e-3);
  // A core reaches a quarter of the barrier, where x^2 = 1/2.
  const double dwell_time = ComputeWellPassageTime(std::sqrt(0.5));
  EXPECT_NEAR(landscape.states[0].dwell_time.value / dwell_time, 1, 3e-3);
  ASSERT_EQ(landscape.transitions.size(), 2);
  EXPECT_NEAR(landscape.transitions[1].rate.value * dwell_time, 1, 3e-3);
}

// A constant error e of the drift tilts the potential by -e x / D, and one of log D rescales it.
TEST(LandscapeTest, PropagatesTheErrorsOfTheDriftAndOfTheDiffusion) {
  const ModelData exact = AddOwnSupport(MakeDoubleWellModel(), Vector::Ones(1));
  const Landscape tilted =
      ComputeLandscape(Model(AddConstantErrors(exact, 0.01, 0)), Rows::Ones(1, 1));
  EXPECT_NEAR(tilted.potential_standard_error[0], 0.04, 0.006);
  EXPECT_NEAR(tilted.states[0].barrier.standard_error, 0.04, 0.006);
  EXPECT_NEAR(tilted.states[0].standard_error[0], 0.005, 0.001);
  const Landscape scaled = ComputeLandscape(Model(AddConstantErrors(exact, 0, 0.1)), Rows());
  EXPECT_NEAR(scaled.states[0].barrier.standard_error, 0.1, 0.015);
  EXPECT_LT(scaled.states[0].occupancy.standard_error, 1e-3);
}

// With V = -x and D = exp(-x^2), p = exp(x^2 - exp(x^2) / 2) peaks at x^2 = log 2.
TEST(LandscapeTest, FindsStatesThatTheNoiseInduces) {
  ModelData data = MakePolynomialModel(1, {{0, -1, {0}}});
  data.units[0].log_diffusion = MakePolynomialField(1, {{0, -1, {0, 0}}});
  const Landscape landscape = ComputeLandscape(Model(AddOwnSupport(data, Vector::Zero(1))), Rows());
  ASSERT_EQ(landscape.states.size(), 2);
  EXPECT_NEAR(landscape.states[1].position[0], std::sqrt(std::log(2)), 2e-3);
  EXPECT_NEAR(landscape.states[1].barrier.value, std::log(2) - 0.5, 1e-3);
  EXPECT_TRUE(landscape.differs_from_fixed_points);
}

TEST(LandscapeTest, GivesTheCurrentAroundACircle) {
  const ModelData data = MakePolynomialModel(1, {{0, 0.7, {}}}, 0.5, 2 * kPi);
  const Landscape landscape =
      ComputeLandscape(Model(AddOwnSupport(data, Vector::Zero(1))), Rows{{-3.14}, {1}, {40}});
  for (Index i = 0; i < 3; ++i) {
    EXPECT_NEAR(landscape.density[i], 1 / (2 * kPi), 1e-6);
    EXPECT_NEAR(landscape.current(i, 0), 0.7 / (2 * kPi), 1e-5);
  }
}

TEST(LandscapeTest, BothMethodsGiveTheDensityAndCurrentOfARotation) {
  const Rows points{{0, 0}, {0.7, 0}, {-0.5, 0.9}};
  for (const auto& [dimension, method, tolerance] :
       {std::tuple(2, StationaryMethod::kFokkerPlanck, 0.02),
        std::tuple(3, StationaryMethod::kSimulation, 0.06)}) {
    const Landscape landscape =
        ComputeLandscape(Model(MakeRotatingModel(dimension, 1)), points, {.coordinates = {0, 1}});
    EXPECT_EQ(landscape.summary.method, method);
    EXPECT_EQ(landscape.states.size(), 1);
    EXPECT_THAT(landscape.summary.notes, IsEmpty());
    for (Index i = 0; i < points.rows(); ++i) {
      const double density = std::exp(-points.row(i).squaredNorm()) / kPi;
      EXPECT_NEAR(landscape.density[i] / density, 1, tolerance);
      EXPECT_NEAR(landscape.current(i, 0) / density, -points(i, 1), 2 * tolerance);
      EXPECT_NEAR(landscape.current(i, 1) / density, points(i, 0), 2 * tolerance);
    }
  }
}

TEST(LandscapeTest, AllowsForCorrelatedNoise) {
  ModelData data = MakePolynomialModel(2, {{0, -1, {0}}, {1, -1, {1}}}, 1);
  data.noise_correlation = Matrix{{1, -0.6}, {-0.6, 1}};
  const Landscape landscape =
      ComputeLandscape(Model(AddOwnSupport(data, Vector::Zero(2))), Rows{{1, 1}, {1, -1}});
  EXPECT_EQ(landscape.summary.method, StationaryMethod::kFokkerPlanck);
  EXPECT_NEAR(landscape.potential[0], std::log(2 * kPi * 0.8) + 2.5, 0.02);
  EXPECT_NEAR(landscape.potential[1], std::log(2 * kPi * 0.8) + 0.625, 0.02);
}

TEST(LandscapeTest, SimulatesACycleThatTheGridCannotResolve) {
  const Model model(AddOwnSupport(MakeHopfModel(0.002), Vector{{1, 0}}));
  EXPECT_EQ(ComputeLandscape(model, Rows()).summary.method, StationaryMethod::kSimulation);
}

// The angle turns at the rate 1 + 0.6 cos(2 angle), so the density has two peaks on the cycle.
TEST(LandscapeTest, DoesNotEstablishTheSlowPartsOfACycle) {
  const ModelData data = MakePolynomialModel(1, {{0, 0.4, {}}, {0, 1.2, {0, 0}}}, 0.05, 2 * kPi);
  const Landscape landscape = ComputeLandscape(
      Model(AddConstantErrors(AddOwnSupport(data, Vector::Zero(1)), 1e-3, 1e-3)), Rows());
  ASSERT_EQ(landscape.states.size(), 2);
  EXPECT_GT(landscape.states[0].barrier.low, 1);
  EXPECT_FALSE(landscape.states[0].established);
  EXPECT_THAT(landscape.summary.notes, Contains(HasSubstr("state 1 is not metastable")));
}

// The extrapolated model has a deep well below zero, where D is tiny.
TEST(LandscapeTest, GivesTheDensityOfAPositiveCoordinateThatSpansDecades) {
  const Rows logarithms =
      SimulateTrack(OuDrift, Vector::Zero(1), {.row_count = 20'000, .noise_amplitude = 1.6});
  const Rows points{{0.2}, {1}, {5}};
  const Landscape landscape = ComputeLandscape(*FitTrack(logarithms.array().exp(), 0.05), points);
  constexpr double kVariance = 1.6 * 1.6 / 2;
  for (Index i = 0; i < points.rows(); ++i) {
    const double expected = std::pow(std::log(points(i)), 2) / (2 * kVariance) +
                            std::log(points(i) * std::sqrt(2 * kPi * kVariance));
    EXPECT_NEAR(landscape.potential[i], expected, 0.4);
    EXPECT_LT(landscape.potential_standard_error[i], 0.4);
  }
}

TEST(LandscapeTest, SimulationFindsTheWellsAmongThreeCoordinates) {
  const ModelData data =
      MakePolynomialModel(3, {{0, 1, {0}}, {0, -1, {0, 0, 0}}, {1, -1, {1}}, {2, -1, {2}}}, 0.25);
  const Model model(AddOwnSupport(data, Vector::Zero(3)));
  const Landscape joint = ComputeLandscape(model, Rows());
  ASSERT_EQ(joint.states.size(), 2);
  EXPECT_LT((joint.states[1].position - Vector{{1, 0, 0}}).norm(), 0.1);
  EXPECT_NEAR(joint.states[1].barrier.value, 1, 0.15);
  const Landscape marginal = ComputeLandscape(model, Rows(), {.coordinates = {0}});
  ASSERT_EQ(marginal.states.size(), 2);
  EXPECT_NEAR(marginal.states[0].dwell_time.value / ComputeWellPassageTime(std::sqrt(0.5)), 1,
              0.25);
}

TEST(LandscapeTest, DoesNotDependOnTheThreadCount) {
  const ModelPtr model = FitTrack(SimulateDoubleWellTrack(4000), 0.05);
  const auto compute = [&](int thread_count) {
    return tbb::task_arena(thread_count).execute([&] {
      return ComputeLandscape(*model, Rows::Zero(1, 1));
    });
  };
  EXPECT_EQ(compute(1).potential_standard_error, compute(3).potential_standard_error);
}

TEST(LandscapeTest, RejectsModelsWithoutAStationaryState) {
  const DriftFunction transport = [](const Vector& x) { return Vector::Constant(x.size(), 0.5); };
  for (const DriftFunction& drift : {DriftFunction(ZeroDrift), transport}) {
    const ModelPtr model =
        FitTrack(SimulateTrack(drift, Vector::Zero(1), {.row_count = 4000}), 0.05);
    ExpectError([&] { ComputeLandscape(*model, Rows()); }, "no stationary state",
                ErrorCode::kFailedPrecondition);
    ExpectError([&] { ComputeEntropyProduction(*model); }, "no stationary state",
                ErrorCode::kFailedPrecondition);
  }
}

TEST(LandscapeTest, RejectsInvalidRequests) {
  const Model model(MakeRotatingModel(5, 0));
  ExpectError([&] { ComputeLandscape(model, Rows()); }, "limit of 4", ErrorCode::kLimitExceeded);
  ExpectError([&] { ComputeLandscape(model, Rows(), {.coordinates = {5}}); }, "index 5");
  ExpectError([&] { ComputeLandscape(model, Rows(), {.coordinates = {1, 1}}); }, "'x2' twice");
  ExpectError([&] { ComputeLandscape(model, Rows::Zero(1, 2), {.coordinates = {1}}); },
              "2 columns");
  ExpectError([&] { ComputeLandscape(model, Rows::Constant(1, 1, NAN), {.coordinates = {1}}); },
              "row 1");
}

TEST(EntropyProductionTest, BothMethodsGiveTheRateOfARotation) {
  for (const int dimension : {2, 3}) {
    const EntropyProduction result = ComputeEntropyProduction(
        Model(AddConstantErrors(MakeRotatingModel(dimension, 0.8), 1e-3, 1e-3)));
    EXPECT_EQ(result.summary.method == StationaryMethod::kSimulation, dimension == 3);
    EXPECT_NEAR(result.rate.value, 2 * 0.8 * 0.8, 0.03);
    EXPECT_LT(result.p_value, 1e-6);
  }
}

TEST(EntropyProductionTest, DoesNotRejectEquilibria) {
  const DriftFunction gradient = [](const Vector& x) -> Vector {
    return DoubleWellDrift(x) - 0.5 * x.reverse();
  };
  for (const int dimension : {2, 3}) {
    const ModelPtr model =
        FitTrack(SimulateTrack(gradient, Vector::Zero(dimension), {.noise_amplitude = 1}), 0.05);
    const EntropyProduction result = ComputeEntropyProduction(*model);
    EXPECT_GT(result.p_value, 0.01);
    EXPECT_LT(result.rate.high, 0.15);
  }
}

TEST(MarkovPropertyTest, AcceptsAMarkovProcessWithOrWithoutMeasurementNoise) {
  const Rows track = SimulateDoubleWellTrack(6000);
  for (const double noise : {0.0, 0.1}) {
    const MarkovTest test = TestMarkovProperty(*FitTrack(AddMeasurementNoise(track, noise), 0.05));
    EXPECT_GT(test.p_value, 0.01);
    EXPECT_EQ(test.statistics.back().lag, 128);
    EXPECT_EQ(test.statistics.front().expected<-0.1, noise> 0);
  }
}

TEST(MarkovPropertyTest, RejectsASlowHiddenCoordinate) {
  const DriftFunction driven = [](const Vector& x) {
    return Vector{{2 * x[1] - x[0], -0.1 * x[1]}};
  };
  Observations data(MakeSystem(1));
  data.AddTrack("", Rows(SimulateTrack(driven, Vector::Zero(2), {.row_count = 20'000}).col(0)),
                0.05);
  const ModelPtr model = Fit(std::move(data), {.order = 1, .noise_model = NoiseModel::kWhite});
  EXPECT_LT(TestMarkovProperty(*model).p_value, 1e-3);
}

}  // namespace
}  // namespace driftfield::known
