// The default estimator on data whose scales differ widely across the state space.
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

constexpr double kTimeStep = 0.02;

// Tracks of dX = drift(X) dt + noise(X) dW from random initial states, absorbed at zero.
struct Population {
  DriftFunction drift;
  DriftFunction noise;
  Index dimension;
  Index row_count;

  Observations Simulate(std::uint64_t seed, int track_count = 30) {
    constexpr int kSubstepCount = 20;
    constexpr double kSubstep = kTimeStep / kSubstepCount;
    std::mt19937_64 random(seed);
    std::uniform_real_distribution<double> start(0.5, 3);
    Observations data(MakeSystem(dimension));
    for (int track = 0; track < track_count; ++track) {
      Vector x(dimension);
      for (double& value : x) value = start(random);
      Rows states(row_count, dimension);
      for (Index row = 0; row < row_count; ++row) {
        states.row(row) = x;
        if (row % 25 == 0 && x.minCoeff() > 1e-4) visited_states.push_back(x);
        for (int k = 0; k < kSubstepCount; ++k) {
          const Vector noise_increments = SampleNormalMatrix(dimension, 1, random);
          x += kSubstep * drift(x) + std::sqrt(kSubstep) * noise(x).cwiseProduct(noise_increments);
          x = x.cwiseMax(0);
        }
      }
      data.AddTrack(std::to_string(1000 * seed + track), states, kTimeStep);
    }
    return data;
  }

  // The RMS of the first coordinate's errors over its standard errors.
  double ComputeRmsZScore(const Model& model) const {
    double sum = 0;
    for (const Vector& x : visited_states) {
      const Evaluation evaluation = model.Evaluate(x.transpose(), {.standard_errors = true});
      sum += std::pow((evaluation.drift(0, 0) - drift(x)[0]) / evaluation.standard_errors(0, 0), 2);
    }
    return std::sqrt(sum / static_cast<double>(visited_states.size()));
  }

  std::vector<Vector> visited_states = {};
};

DriftFunction MakeLinearFunction(double factor) {
  return [factor](const Vector& x) -> Vector { return factor * x; };
}

TEST(Scales, ExcludesStepsAtAnAbsorbingState) {
  Population population{MakeLinearFunction(-0.7),
                        [](const Vector& x) -> Vector { return 0.6 * x.cwiseSqrt(); }, 1, 600};
  ModelPtr model = Fit(population.Simulate(1));
  ExpectTerms(*model, 0, {{"x1", -0.7}});
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kResting));
  EXPECT_THAT(model->description().verdicts[0].message, HasSubstr("x1 (at 0)"));

  for (const Index row_count : {5, 3000}) {
    Observations extinct(MakeSystem(1));
    extinct.AddTrack("extinct", Rows::Zero(row_count, 1), kTimeStep);
    model = Append(*Model::Deserialize(model->Serialize()), std::move(extinct));
    ExpectTerms(*model, 0, {{"x1", -0.7}});
    EXPECT_NEAR(model->Evaluate(Rows::Ones(1, 1), {.diffusion = true}).diffusion(0, 0), 0.18, 0.02);
  }
}

TEST(Scales, FitsADecayOverTenDecades) {
  Population population{MakeLinearFunction(-2), MakeLinearFunction(0.3), 1, 500};
  const ModelPtr model = Fit(population.Simulate(1));
  ExpectTerms(*model, 0, {{"x1", -2}});
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kResting));
}

TEST(Scales, FitsMichaelisMentenKineticsNearZero) {
  for (const auto& [inflow, half_saturation] : {std::pair{0.0, 0.5}, {0.3, 0.05}}) {
    const auto drift = [inflow = inflow, half_saturation = half_saturation](const Vector& x) {
      return Vector{{inflow - x[1] * x[0] / (half_saturation + x[0]), 0.2 * (1 - x[1])}};
    };
    Population population{drift, MakeLinearFunction(0.05), 2, 500};
    const ModelPtr model = Fit(population.Simulate(2));
    EXPECT_LT(population.ComputeRmsZScore(*model), 2.5) << inflow;
  }
}

TEST(Scales, ReportsCoarseSamplingForADiscontinuousDrift) {
  const auto sign = [](const Vector& x) -> Vector { return -x.cwiseSign(); };
  Observations data(MakeSystem(1));
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const Vector start = Vector::Constant(1, 0.1 * static_cast<double>(seed) - 2);
    data.AddTrack(std::to_string(seed), SimulateTrack(sign, start, {400, kTimeStep, 0.3, 20, seed}),
                  kTimeStep);
  }
  EXPECT_THAT(GetVerdictKinds(*Fit(std::move(data))), ElementsAre(kCoarseSampling));
}

TEST(Scales, FitsNearlyCollinearCoordinates) {
  const auto drift = [](const Vector& x) { return Vector{{2 * x[1] - x[0], -3 * x[1]}}; };
  const Rows mixing{{1, 1}, {0.01, -0.01}};
  const Rows states = SimulateTrack(drift, Vector::Zero(2), {10'000, kTimeStep, 1}) * mixing;
  const ModelPtr model = FitTrack(states, kTimeStep);
  ExpectTerms(*model, 0, {{"x1", 98}, {"x2", -99}});
  EXPECT_NEAR(model->description().equations[0].mean_diffusion, 0.5, 0.03);
}

TEST(Scales, SeparatesPropagatedNoiseFromDiffusion) {
  // Within a step, the product propagates about as much noise into x3 as its own diffusion adds.
  const auto drift = [](const Vector& x) {
    return Vector{{-x[0], -x[1], 40 * x[0] * x[1] - x[2]}};
  };
  const Rows states = SimulateTrack(drift, Vector::Zero(3), {10'000, 0.05, 1, 25});
  const Rows diffusion =
      FitTrack(states, 0.05)->Evaluate(Rows{{1.5, 1, 10}}, {.diffusion = true}).diffusion;
  EXPECT_NEAR(diffusion(0, 8), 0.5, 0.1);
}

TEST(Scales, FitsAPureJumpProcess) {
  for (const Index row_count : {8000, 40'000}) {
    std::mt19937_64 random(1);
    std::uniform_real_distribution<double> uniform;
    Rows counts = Rows::Ones(row_count, 1);
    for (Index row = 1; row < row_count; ++row) {
      const double x = counts(row - 1, 0);
      counts(row, 0) = x + (uniform(random) < kTimeStep) - (uniform(random) < kTimeStep * x);
    }
    const ModelPtr model = FitTrack(counts, kTimeStep);
    ExpectTerms(*model, 0, {{"1", 1}, {"x1", -1}});
    EXPECT_NEAR(model->description().equations[0].mean_diffusion, 1, 0.3);
    EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kOutliers));
  }
}

TEST(Scales, ExcludesStepsAtReflectingBoundaries) {
  const Rows unbounded = SimulateTrack(ZeroDrift, Vector::Zero(1), {15'000, 0.002, 1, 1});
  const ModelPtr model = FitTrack(
      unbounded.unaryExpr([](double x) { return std::abs(std::remainder(x, 2.0)); }), 0.002);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kNoDrift, kWall));
  EXPECT_NEAR(model->description().equations[0].mean_diffusion, 0.5, 0.03);
  EXPECT_THAT(GetVerdictKinds(*FitTrack(unbounded, 0.002)), ElementsAre(kNoDrift));
}

TEST(Scales, NonDiffusiveCoordinatesGiveFiniteValuesOrAnError) {
  const std::vector<std::function<double(double)>> transforms = {
      [](double x) { return x; },
      [](double x) { return std::max(x, 0.0); },
      [](double x) { return std::round(x / 4); },
      [](double x) { return std::abs(x); },
      [](double x) { return std::exp(x); },
      [](double x) { return std::clamp(x, -2.0, 2.0); }};
  int fit_count = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    std::mt19937_64 random(seed);
    const auto row_count = static_cast<Index>(50 + random() % 1000);
    Rows states = SimulateTrack(ZeroDrift, Vector::Zero(3), {row_count, 1, 1, 1, seed});
    for (auto column : states.colwise())
      column = column.unaryExpr(transforms[random() % transforms.size()]);
    try {
      const Evaluation evaluation =
          FitTrack(states, 1)->Evaluate(states, {.standard_errors = true});
      EXPECT_TRUE(evaluation.drift.allFinite() && evaluation.standard_errors.allFinite()) << seed;
      ++fit_count;
    } catch (const Error& error) {
      EXPECT_NE(error.code(), ErrorCode::kInternal) << error.what();
    }
  }
  EXPECT_GE(fit_count, 15);
}

TEST(Scales, ExcludesOutliersInShortTracks) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    Rows states = SimulateTrack(OuDrift, Vector::Zero(1), {18'000, 0.06, 1, 5, seed});
    for (Index spike = 0; spike < 30; ++spike) states(600 * spike + 2 + spike % 2, 0) += 4;
    Observations data(MakeSystem(1));
    for (Index first = 0; first < states.rows(); first += 6)
      data.AddTrack(std::to_string(first), states.middleRows(first, 6), 0.06);
    EXPECT_NEAR(Fit(std::move(data))->description().equations[0].mean_diffusion, 0.5, 0.05) << seed;
  }
}

}  // namespace
}  // namespace driftfield
