#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "known_models.h"

namespace driftfield::known {
namespace {

constexpr double kPi = std::numbers::pi;

// Gives each output independent errors in its constant, and in its slope by each input.
ModelData AddUncertainty(ModelData model, double in_constant, double in_slope) {
  Unit& unit = model.units[0];
  Uncertainty uncertainty;
  uncertainty.terms.resize(1 + unit.input_map.feature_count());
  for (int k = 0; k < unit.input_map.feature_count(); ++k) uncertainty.terms[k + 1].monomial[0] = k;
  uncertainty.factor =
      in_slope * Matrix::Identity(std::ssize(uncertainty.terms), std::ssize(uncertainty.terms));
  uncertainty.factor(0, 0) = in_constant;
  unit.uncertainty.assign(unit.drift.output_count(), uncertainty);
  model.description.has_standard_errors = true;
  return model;
}

ModelData AddSimulatedSupport(const ModelData& model, const Vector& start) {
  return AddSupport(model, SampleTrack(model, start, 10'000, 0.1, 1));
}

TEST(FixedPoints, OfADoubleWell) {
  const auto points = FindFixedPoints(Model(
      AddUncertainty(AddSimulatedSupport(MakeDoubleWellModel(), Vector::Ones(1)), 0.03, 0.04)));
  ASSERT_EQ(points.size(), 3);
  for (int i = 0; i < 3; ++i) {
    const bool middle = i == 1;
    EXPECT_NEAR(points[i].position[0], i - 1, 1e-9);
    EXPECT_NEAR(points[i].eigenvalues[0].real(), middle ? 1 : -2, 1e-7);
    EXPECT_EQ(points[i].stability, middle ? Stability::kUnstable : Stability::kStable);
    EXPECT_NEAR(points[i].standard_error[0], middle ? 0.03 : 0.05 / 2, 1e-6);
    EXPECT_EQ(points[i].evidence, Evidence::kEstablished);
    EXPECT_FALSE(points[i].spiral);
  }
}

TEST(FixedPoints, OfADuffingOscillatorWithoutErrorBars) {
  const ModelData model =
      MakePolynomialModel(2, {{0, 1, {1}}, {1, 1, {0}}, {1, -1, {0, 0, 0}}, {1, -0.4, {1}}}, 0.03);
  const auto points = FindFixedPoints(Model(AddSimulatedSupport(model, Vector::Zero(2))));
  ASSERT_EQ(points.size(), 3);
  EXPECT_EQ(points[1].stability, Stability::kSaddle);
  EXPECT_EQ(points[2].stability, Stability::kStable);
  EXPECT_TRUE(points[2].spiral);
  EXPECT_NEAR(points[2].period, 2 * kPi / 1.4, 1e-6);
  EXPECT_EQ(points[2].evidence, Evidence::kUnknown);
  EXPECT_EQ(points[2].standard_error.size(), 0);
}

TEST(FixedPoints, StandardErrorsCanLeaveExistenceOrStabilityUndetermined) {
  const auto evidence = [](const ModelData& model, double error) {
    const Vector origin = Vector::Zero(model.description.system.dimension());
    const auto points =
        FindFixedPoints(Model(AddUncertainty(AddSimulatedSupport(model, origin), 0.01, error)));
    EXPECT_EQ(points.size(), 1);
    return points.at(0).evidence;
  };
  const ModelData slow = MakePolynomialModel(1, {{0, -0.1, {0}}});
  EXPECT_EQ(evidence(slow, 0.05), Evidence::kUncertain);
  EXPECT_EQ(evidence(slow, 0.02), Evidence::kEstablished);
  const ModelData turning =
      MakePolynomialModel(2, {{0, -0.05, {0}}, {0, -1, {1}}, {1, 1, {0}}, {1, -0.05, {1}}});
  EXPECT_EQ(evidence(turning, 0.07), Evidence::kKindUncertain);
  EXPECT_EQ(evidence(turning, 0.02), Evidence::kEstablished);
}

TEST(FixedPoints, NoneOutsideTheDataOrWhereTheDriftIsZeroEverywhere) {
  EXPECT_TRUE(
      FindFixedPoints(Model(AddSimulatedSupport(MakeHopfModel(), Vector{{1.0, 0.0}}))).empty());
  EXPECT_TRUE(
      FindFixedPoints(Model(AddSimulatedSupport(MakePolynomialModel(2, {}), Vector::Zero(2))))
          .empty());
  EXPECT_TRUE(FindFixedPoints(
                  Model(AddSimulatedSupport(MakePolynomialModel(1, {{0, 1, {}}}), Vector::Zero(1))))
                  .empty());
}

TEST(FixedPoints, OfAnAngleCountOnce) {
  const ModelData model = MakePolynomialModel(1, {{0, 1, {1}}}, 1, 2 * kPi);  // sin x.
  const auto points = FindFixedPoints(Model(AddSimulatedSupport(model, Vector::Zero(1))));
  ASSERT_EQ(points.size(), 2);
  for (const FixedPoint& point : points) {
    EXPECT_NEAR(std::cos(point.position[0]), point.stability == Stability::kStable ? -1 : 1, 1e-9);
  }
}

TEST(FixedPoints, SitesOfAUnitHaveCorrelatedErrors) {
  // An error e in the shared constant moves every coordinate by e / (3 - 2).
  const ModelData ring = MakeRingModel(6, {-1, 0, 1}, {{0, 1, {0}}, {0, -3, {1}}, {0, 1, {2}}});
  const auto points = FindFixedPoints(
      Model(AddUncertainty(AddSimulatedSupport(ring, Vector::Zero(6)), 0.01, 0.01)));
  ASSERT_EQ(points.size(), 1);
  EXPECT_NEAR(points[0].standard_error[4], 0.01, 1e-6);
  ExpectError([] { FindFixedPoints(Model(MakeRingModel(201, {0}, {}))); }, "200",
              ErrorCode::kLimitExceeded);
}

}  // namespace
}  // namespace driftfield::known
