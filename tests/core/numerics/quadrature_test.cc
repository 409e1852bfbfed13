// The step means against exact integrals of polynomials, and against the published weights.
#include "core/numerics/quadrature.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/core/simd_target_test.h"

namespace driftfield {
namespace {

constexpr Index kTrackRowCount = 37;

// The mean of t^degree over [start, end].
double ComputeMonomialMean(int degree, double start, double end) {
  return (std::pow(end, degree + 1) - std::pow(start, degree + 1)) / (degree + 1) / (end - start);
}

// Integrates t^0 to t^5 over one track with these time steps, and expects exact means up to the
// given degrees, on every step with a complete stencil.
void ExpectExactForMonomials(Vector steps, int max_forward_degree, int max_centred_degree) {
  steps[kTrackRowCount - 1] = 0;
  Eigen::ArrayXd times = Eigen::ArrayXd::Constant(kTrackRowCount, -1);
  for (Index row = 1; row < kTrackRowCount; ++row) times[row] = times[row - 1] + steps[row - 1];
  Matrix values(kTrackRowCount, 6);
  for (int degree = 0; degree < 6; ++degree) values.col(degree) = times.pow(degree);
  const StepMeans means = ComputeStepMeans(values, steps);
  for (Index row = 1; row + kQuadratureLookahead < kTrackRowCount; ++row) {
    for (int degree = 0; degree <= max_forward_degree; ++degree) {
      SCOPED_TRACE(testing::Message() << "row " << row << ", degree " << degree);
      const double expected = ComputeMonomialMean(degree, times[row], times[row + 1]);
      EXPECT_NEAR(means.forward(row, degree), expected, 1e-11);
      if (degree > max_centred_degree) continue;
      EXPECT_NEAR(means.centred(row, degree), expected, 1e-11);
    }
  }
}

class QuadratureTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(QuadratureTest);

TEST_P(QuadratureTest, EqualStepsAreExactForQuinticsForwardAndCubicsCentred) {
  ExpectExactForMonomials(Vector::Constant(kTrackRowCount, 0.1), 5, 3);
}

TEST_P(QuadratureTest, UnequalStepsAreExactForCubics) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> distribution(0.06, 0.12);
  for (int trial = 0; trial < 20; ++trial) {
    ExpectExactForMonomials(
        Vector::NullaryExpr(kTrackRowCount, [&] { return distribution(random); }), 3, 3);
  }
}

// The response to a unit impulse lists a rule's weights. The forward rule must give no weight to
// earlier rows, or its error would be correlated with the past.
TEST_P(QuadratureTest, EqualStepsHaveTheAdamsMoultonAndCentralWeights) {
  Vector steps = Vector::Ones(16);
  steps[15] = 0;
  const StepMeans means = ComputeStepMeans(Matrix::Identity(16, 16), steps);
  Vector expected = Vector::Zero(16);
  expected.segment(4, 6) = Vector{{475, 1427, -798, 482, -173, 27}} / 1440;
  EXPECT_LT((means.forward.row(4).transpose() - expected).norm(), 1e-15);
  expected.setZero();
  expected.segment(3, 4) = Vector{{-1, 13, 13, -1}} / 24;
  EXPECT_LT((means.centred.row(4).transpose() - expected).norm(), 1e-15);
}

TEST_P(QuadratureTest, StepBetweenMuchShorterOrLongerStepsUsesTheTrapezoidRule) {
  for (const double neighbor_step : {0.1, 10.0}) {
    Vector steps = Vector::Constant(10, neighbor_step);
    steps[3] = 1;
    steps[9] = 0;
    const StepMeans means = ComputeStepMeans(Matrix::Identity(10, 10), steps);
    const Vector expected = (Vector::Unit(10, 3) + Vector::Unit(10, 4)) / 2;
    EXPECT_LT((means.forward.row(3).transpose() - expected).norm(), 1e-15);
    EXPECT_LT((means.centred.row(3).transpose() - expected).norm(), 1e-15);
  }
}

TEST_P(QuadratureTest, StencilsDoNotCrossTheEndOfATrack) {
  constexpr Index kLastRowOfFirstTrack = 20;
  const Eigen::ArrayXd times = Eigen::ArrayXd::LinSpaced(kTrackRowCount, 0, kTrackRowCount - 1);
  Vector steps = Vector::Ones(kTrackRowCount);
  steps[kLastRowOfFirstTrack] = steps[kTrackRowCount - 1] = 0;
  const Matrix values = (times > kLastRowOfFirstTrack).select(times + 1000, times);
  const StepMeans means = ComputeStepMeans(values, steps);
  for (Index row = 0; row < kTrackRowCount; ++row) {
    const double expected = steps[row] > 0 ? values(row) + 0.5 : 0;
    EXPECT_NEAR(means.forward(row), expected, 1e-9) << row;
    EXPECT_NEAR(means.centred(row), expected, 1e-9) << row;
  }
}

}  // namespace
}  // namespace driftfield
