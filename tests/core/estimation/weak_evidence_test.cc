// Violations that coarse or short records show only weakly.

#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

// An exact Ornstein-Uhlenbeck track with D = 1, whose rate changes linearly from 1 to `final_rate`.
Rows SimulateExactOu(Index row_count, double time_step, std::uint64_t seed, double final_rate = 1) {
  std::mt19937_64 random(seed);
  Rows states = SampleNormalMatrix(row_count, 1, random);
  const Vector rates = Vector::LinSpaced(row_count, 1, final_rate);
  for (Index row = 1; row < row_count; ++row) {
    const double decay = std::exp(-rates[row] * time_step);
    states(row, 0) =
        decay * states(row - 1, 0) + std::sqrt((1 - decay * decay) / rates[row]) * states(row, 0);
  }
  return states;
}

bool HasVerdictText(const Model& model, std::string_view text) {
  return std::ranges::any_of(model.description().verdicts, [&](const Verdict& verdict) {
    return verdict.message.find(text) != std::string::npos;
  });
}

// |X| has the drift -x above a reflecting boundary at 0.
TEST(ReflectingBoundary, IsFoundInCoarseRecords) {
  const Rows points = Vector::LinSpaced(5, 0.2, 2);
  std::uint64_t seed = 0;
  for (const double time_step : {0.03, 0.1, 0.3}) {
    for (int draw = 0; draw < 3; ++draw) {
      const Rows states = SimulateExactOu(4000, time_step, ++seed);
      EXPECT_FALSE(HasVerdictText(*FitTrack(states, time_step), "reflecting")) << seed;
      const ModelPtr model = FitTrack(states.cwiseAbs(), time_step);
      EXPECT_TRUE(HasVerdictText(*model, "reflecting")) << seed;
      const Evaluation result = model->Evaluate(points, {.standard_errors = true});
      EXPECT_LT((result.drift + points).cwiseQuotient(result.standard_errors).cwiseAbs().maxCoeff(),
                3.5)
          << seed;
    }
  }
}

TEST(ReflectingBoundary, IsFoundUnderMeasurementNoiseOrGlitches) {
  Rows states = SimulateExactOu(4000, 0.1, 20).cwiseAbs();
  EXPECT_TRUE(HasVerdictText(*FitTrack(AddMeasurementNoise(states, 0.08), 0.1), "reflecting"));
  for (Index row = 100; row < states.rows(); row += 700) states(row, 0) = -6;
  EXPECT_TRUE(HasVerdictText(*FitTrack(states, 0.1), "reflecting"));
}

// The sum of `count` squared tracks has V = 2 count - 2 x and D = 4 x, so its mean D is 4 count.
Rows SimulateSquareRootDiffusion(int count, Index row_count, double time_step, std::uint64_t seed) {
  Rows states = Rows::Zero(row_count, 1);
  for (int i = 0; i < count; ++i)
    states += SimulateExactOu(row_count, time_step, 100 * seed + i).cwiseAbs2();
  return states;
}

TEST(ReflectingBoundary, IsNotTheEdgeOfASquareRootDiffusion) {
  std::uint64_t seed = 0;
  for (const int count : {3, 4}) {
    for (const double time_step : {0.1, 0.3, 0.3, 0.3}) {
      const ModelPtr model =
          FitTrack(SimulateSquareRootDiffusion(count, 3000, time_step, ++seed), time_step);
      EXPECT_FALSE(HasVerdictText(*model, "reflecting")) << seed;
      EXPECT_NEAR(model->description().equations[0].mean_diffusion / (4 * count), 1, 0.25) << seed;
    }
  }
}

// A ratio of square-root diffusions has noise that vanishes at 0 and at 1.
TEST(ReflectingBoundary, IsNotTheEdgeOfAProportion) {
  for (const double time_step : {0.1, 0.3}) {
    const Rows part = SimulateSquareRootDiffusion(3, 10'000, time_step, 1);
    const Rows total = part + SimulateSquareRootDiffusion(3, 10'000, time_step, 2);
    EXPECT_FALSE(HasVerdictText(*FitTrack(part.cwiseQuotient(total), time_step), "reflecting"))
        << time_step;
  }
}

TEST(ReflectingBoundary, IsNotTheTurningPointOfALimitCycle) {
  const DriftFunction drift = [](const Vector& x) -> Vector {
    return (1 - x.squaredNorm()) * x + 3 * Eigen::Vector2d(-x[1], x[0]);
  };
  for (const double time_step : {0.03, 0.1, 0.3}) {
    const Rows states = SimulateTrack(drift, Vector::Unit(2, 0), {5000, time_step, 0.05, 10});
    EXPECT_FALSE(HasVerdictText(*FitTrack(states, time_step), "reflecting")) << time_step;
  }
}

// The expected chi-square is 22, so the test's power is 94%.
TEST(TimeDependence, NamesATrendInTheRestoringRate) {
  int named_count = 0;
  for (std::uint64_t seed = 1; seed <= 10; ++seed)
    named_count += HasVerdictText(*FitTrack(SimulateExactOu(4200, 0.1, seed, 0.2), 0.1), "--trend");
  EXPECT_GE(named_count, 8);
}

// The residuals times the values then have their highest peak at half the period.
TEST(TimeDependence, NamesTheWholePeriodOfAStrongCycle) {
  constexpr Index kRowCount = 8 * 365;
  for (std::uint64_t seed = 1; seed <= 6; ++seed) {
    Rows states = SimulateExactOu(kRowCount, 0.2, seed);
    for (Index row = 0; row < kRowCount; ++row)
      states(row, 0) += 5 * std::sin(2 * M_PI * static_cast<double>(row) / 365);
    EXPECT_TRUE(HasVerdictText(*FitTrack(states, 1), "--season 36")) << seed;
  }
}

TEST(Inertia, ShortOscillatorIsNotSilentlyFirstOrder) {
  const DriftFunction drift = [](const Vector& x) -> Vector {
    return Eigen::Vector2d(x[1], -x[0] - x[1]);
  };
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    std::mt19937_64 random(seed);
    const Matrix normals = SampleNormalMatrix(500, 1, random);
    Rows positions(50, 1);
    Vector state = Vector::Zero(2);
    for (Index k = 0; k < normals.size(); ++k) {
      state += 0.02 * drift(state) + std::sqrt(0.02) * normals(k) * Vector::Unit(2, 1);
      positions(k / 10, 0) = state[0];
    }
    const ModelPtr model = FitTrack(positions, 0.2);
    EXPECT_TRUE(model->description().order == 2 || HasVerdictText(*model, "inertia")) << seed;
  }
}

}  // namespace
}  // namespace driftfield
