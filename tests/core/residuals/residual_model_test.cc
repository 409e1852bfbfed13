// The contract of each residual model, on paths whose transition law is known exactly.
#include "core/residuals/residual_model.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/residuals/discretization_models.h"
#include "core/residuals/measurement_noise_model.h"
#include "core/residuals/snapshot_residuals.h"

namespace driftfield {
namespace {

constexpr double kDiffusion = 0.5;
constexpr Index kRowCount = 50'000;
constexpr double kMaxZScore = 4;

ResidualSettings MakeSettings(Discretization discretization, double measurement_variance = 0,
                              double filter_pole = 0) {
  return {.max_time_step = 10,
          .rk4_substep_count = discretization == Discretization::kFlow ? 4 : 0,
          .measurement_variance = Vector::Constant(1, measurement_variance),
          .measurement_variance_per_diffusion = Vector::Zero(1),
          .filter_pole = Vector::Constant(1, filter_pole),
          .median_jump_size = Vector::Zero(1),
          .uses_trapezoid = discretization == Discretization::kTrapezoid};
}

// V(x) = -rate x, and D = kDiffusion.
SdeIterate MakeLinearIterate(double rate, ResidualSettings settings) {
  Unit unit{{Site{{0}, {0}}}};
  unit.input_map.inputs = {{0, 1, false}};
  unit.drift = {{kConstant, MultiplyMonomial(kConstant, 0)}, Matrix{{0.0}, {-rate}}};
  unit.log_diffusion = MakeConstantField(Vector::Constant(1, std::log(kDiffusion)));
  const UnitState state{Vector::Constant(1, -100), Vector::Constant(1, 100)};
  return {{unit}, {{state}, std::move(settings)}};
}

// Exact samples of dX = -X dt + sqrt(2 kDiffusion) dW, plus independent measurement errors.
Chunk SimulateOuChunk(double time_step, double measurement_variance = 0) {
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  Chunk chunk{Matrix(kRowCount, 1), Vector::Constant(kRowCount, time_step), kRowCount};
  chunk.steps[kRowCount - 1] = 0;
  const double decay = std::exp(-time_step);
  double x = 0;
  for (Index row = 0; row < kRowCount; ++row) {
    x = decay * x + std::sqrt(kDiffusion * (1 - decay * decay)) * normal(random);
    chunk.states(row, 0) = x + std::sqrt(measurement_variance) * normal(random);
  }
  return chunk;
}

Residuals ComputeLinearResiduals(double rate, const ResidualSettings& settings,
                                 const Chunk& chunk) {
  return ComputeResiduals(MakeLinearIterate(rate, settings),
                          {Vector::Constant(1, -100), Vector::Constant(1, 100)}, chunk);
}

// The sum of `scores` over its standard error, from batches long enough to be independent.
double ComputeZScore(const Vector& scores) {
  constexpr Index kBatchSize = 250;
  double sum_of_squares = 0;
  const double batch_mean = scores.mean() * kBatchSize;
  for (Index first = 0; first + kBatchSize <= scores.size(); first += kBatchSize)
    sum_of_squares += std::pow(scores.segment(first, kBatchSize).sum() - batch_mean, 2);
  return scores.sum() / std::sqrt(sum_of_squares);
}

// The largest |z-score| of weight x residual x g, for several functions g of the past.
double ComputeMaxMomentZScore(const Residuals& residuals, const Chunk& chunk) {
  const Vector weighted = residuals.weights.cwiseProduct(residuals.drift_residuals);
  const Vector points = residuals.evaluation_points;
  Vector previous_states = Vector::Zero(kRowCount);
  previous_states.tail(kRowCount - 1) = chunk.states.topRows(kRowCount - 1);
  double max_z_score = 0;
  for (const Vector& instrument :
       {Vector(Vector::Ones(kRowCount)), points, Vector(points.cwiseAbs2()), previous_states})
    max_z_score = std::max(max_z_score, std::abs(ComputeZScore(weighted.cwiseProduct(instrument))));
  return max_z_score;
}

void ExpectUnitMeanSquare(const Residuals& residuals, double tolerance) {
  EXPECT_NEAR(residuals.normalized_squared_residuals.mean(), 1, tolerance);
}

// 4 standard errors of a mean of independent squared normal variables.
const double kMeanSquareTolerance = kMaxZScore * std::sqrt(2.0 / kRowCount);

TEST(QuadratureModel, HasMeanZeroGivenThePastOnlyAtTheTrueDrift) {
  const Chunk chunk = SimulateOuChunk(0.2);
  const ResidualSettings settings = MakeSettings(Discretization::kQuadrature);
  const Residuals residuals = ComputeLinearResiduals(1, settings, chunk);
  EXPECT_LT(ComputeMaxMomentZScore(residuals, chunk), kMaxZScore);
  ExpectUnitMeanSquare(residuals, kMeanSquareTolerance);
  // The rate of the Euler scheme, which is 9% too low.
  const double euler_rate = (1 - std::exp(-0.2)) / 0.2;
  EXPECT_GT(ComputeMaxMomentZScore(ComputeLinearResiduals(euler_rate, settings, chunk), chunk),
            kMaxZScore);
}

TEST(FlowModel, HasMeanZeroGivenThePastOverLongSteps) {
  const Chunk chunk = SimulateOuChunk(1.5);
  const ResidualSettings settings = MakeSettings(Discretization::kFlow);
  const Residuals residuals = ComputeLinearResiduals(1, settings, chunk);
  EXPECT_LT(ComputeMaxMomentZScore(residuals, chunk), kMaxZScore);
  ExpectUnitMeanSquare(residuals, kMeanSquareTolerance);
  EXPECT_GT(ComputeMaxMomentZScore(ComputeLinearResiduals(0.9, settings, chunk), chunk),
            kMaxZScore);
}

TEST(FlowModel, MatchesTheClosedFormOfALinearDrift) {
  const Chunk chunk{Matrix{{2.0}, {0.3}}, Vector{{1.0, 0.0}}, 2};
  const Residuals residuals = ComputeLinearResiduals(1, MakeSettings(Discretization::kFlow), chunk);
  EXPECT_NEAR(residuals.evaluation_points(0, 0), 2 * std::exp(-0.5), 1e-5);
  EXPECT_NEAR(residuals.drift_residuals(0, 0), 0.3 * std::exp(0.5) - 2 * std::exp(-0.5), 1e-5);
  EXPECT_NEAR(1 / residuals.weights(0, 0), 2 * kDiffusion * std::sinh(1.0), 1e-5);
  EXPECT_EQ(residuals.weights(1, 0), 0);
}

TEST(TrapezoidModel, HasMeanZeroGivenThePastAtTheReducedRate) {
  constexpr double kTimeStep = 1.5;
  const Chunk chunk = SimulateOuChunk(kTimeStep);
  const ResidualSettings settings = MakeSettings(Discretization::kTrapezoid);
  const double reduced_rate = 2 * std::tanh(kTimeStep / 2) / kTimeStep;
  EXPECT_LT(ComputeMaxMomentZScore(ComputeLinearResiduals(reduced_rate, settings, chunk), chunk),
            kMaxZScore);
  EXPECT_GT(ComputeMaxMomentZScore(ComputeLinearResiduals(1, settings, chunk), chunk), kMaxZScore);
}

TEST(MeasurementNoiseModel, RestoresMeanZeroForEachDiscretizationAndPole) {
  constexpr double kVariance = 0.1;
  const Chunk chunk = SimulateOuChunk(0.1, kVariance);
  for (const Discretization discretization :
       {Discretization::kQuadrature, Discretization::kFlow, Discretization::kTrapezoid}) {
    SCOPED_TRACE(static_cast<int>(discretization));
    for (const double pole : {0.0, 0.4, 0.7}) {
      const Residuals residuals =
          ComputeLinearResiduals(1, MakeSettings(discretization, kVariance, pole), chunk);
      EXPECT_LT(ComputeMaxMomentZScore(residuals, chunk), kMaxZScore) << pole;
    }
    EXPECT_GT(ComputeMaxMomentZScore(ComputeLinearResiduals(1, MakeSettings(discretization), chunk),
                                     chunk),
              kMaxZScore);
  }
}

TEST(ResidualModel, EvaluatesAtPointsThatDependOnlyOnThePast) {
  constexpr Index kRow = 100;
  const Chunk chunk = SimulateOuChunk(0.1);
  for (const Discretization discretization :
       {Discretization::kQuadrature, Discretization::kFlow, Discretization::kTrapezoid}) {
    for (const double variance : {0.0, 0.1}) {
      // A noisy row is not part of the past of the step that starts from it.
      const Index first_future_row = variance > 0 ? kRow : kRow + 1;
      Chunk modified = chunk;
      modified.states.bottomRows(kRowCount - first_future_row).array() += 0.1;
      const ResidualSettings settings = MakeSettings(discretization, variance, 0.5);
      const Residuals expected = ComputeLinearResiduals(1, settings, chunk);
      const Residuals actual = ComputeLinearResiduals(1, settings, modified);
      EXPECT_EQ(actual.evaluation_points(kRow, 0), expected.evaluation_points(kRow, 0));
      EXPECT_EQ(actual.weights(kRow, 0), expected.weights(kRow, 0));
      EXPECT_NE(actual.evaluation_points(kRow + 1, 0), expected.evaluation_points(kRow + 1, 0));
    }
  }
}

TEST(SnapshotResiduals, HaveMeanZeroGivenTheInputsAndThePredictedVariance) {
  constexpr double kTimeStep = 0.01;
  constexpr Index kCount = kRowCount / 4;
  const Matrix values = SimulateOuChunk(kTimeStep).states.reshaped(4, kCount).transpose();
  const UnitSnapshots snapshots{values.col(0), values, Vector::Constant(kCount, kTimeStep)};
  const auto compute_residuals = [&](double rate) {
    return ComputeSnapshotResiduals(MakeLinearIterate(rate, MakeSettings(Discretization::kFlow)), 0,
                                    snapshots, 0, kCount);
  };
  const SnapshotResiduals residuals = compute_residuals(1);
  EXPECT_LT(std::abs(ComputeZScore(residuals.drift_residuals.cwiseProduct(values.col(0)))),
            kMaxZScore);
  EXPECT_NEAR(residuals.weights.dot(residuals.drift_residuals.cwiseAbs2()) / kCount, 1,
              kMaxZScore * std::sqrt(2.0 / kCount));
  EXPECT_GT(ComputeZScore(compute_residuals(4).drift_residuals.cwiseProduct(values.col(0))),
            kMaxZScore);
}

template <class Model>
void ExpectSelectedModel(Discretization discretization) {
  EXPECT_EQ(GetDiscretization(MakeSettings(discretization)), discretization);
  const auto exact = MakeResidualModel(MakeSettings(discretization));
  EXPECT_NE(dynamic_cast<const Model*>(exact.get()), nullptr);
  const auto noisy = MakeResidualModel(MakeSettings(discretization, 0.1));
  const auto* correction = dynamic_cast<const MeasurementNoiseModel*>(noisy.get());
  ASSERT_NE(correction, nullptr);
  EXPECT_NE(dynamic_cast<const Model*>(&correction->discretization()), nullptr);
}

TEST(MakeResidualModel, ComposesTheDiscretizationWithTheMeasurementNoiseCorrection) {
  ExpectSelectedModel<QuadratureModel>(Discretization::kQuadrature);
  ExpectSelectedModel<FlowModel>(Discretization::kFlow);
  ExpectSelectedModel<TrapezoidModel>(Discretization::kTrapezoid);
}

}  // namespace
}  // namespace driftfield
