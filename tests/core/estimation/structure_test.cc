// The default estimator on many coordinates, with a structure that is declared or discovered.
#include <numeric>

#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

Rows SimulateRingTrack(Index dimension, Index row_count) {
  const Rows states = SimulateTrack(Lorenz96Drift, Vector::LinSpaced(dimension, -3, 8),
                                    {row_count + 300, 0.01, 0.2, 6});
  return states.bottomRows(row_count);
}

TEST(Auto, FitsOneUnitOnARingAndReportsWrongStructure) {
  const Rows states = SimulateRingTrack(16, 1000);
  System system = MakeSystem(16);
  system.structure = Structure::Ring(16, {-2, -1, 0, 1});
  const ModelPtr model = FitTrack(states, 0.01, system);
  ExpectTerms(*model, 0, {{"1", 8}, {"u3", -1}, {"u1*u2", -1}, {"u2*u4", 1}});
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());

  system.structure = Structure::Ring(16, {-1, 0, 1});
  EXPECT_THAT(GetVerdictKinds(*FitTrack(states, 0.01, system)), Contains(kWrongStructure));
}

TEST(Auto, ReportsAHeterogeneousSite) {
  const DriftFunction drift = [](const Vector& x) -> Vector {
    return -x - 2 * x[3] * Vector::Unit(6, 3);
  };
  System system = MakeSystem(6);
  system.structure = Structure::Ring(6, {0});
  const ModelPtr model = FitTrack(SimulateTrack(drift, Vector::Zero(6), {5000}), 0.05, system);
  ASSERT_THAT(GetVerdictKinds(*model), Contains(kWrongStructure));
  EXPECT_THAT(model->description().verdicts.back().message, HasSubstr("(x4"));
}

TEST(Auto, FitsTwoUnitsOnARandomGraph) {
  constexpr int kNodeCount = 40;
  std::mt19937_64 random(9);
  System shared = MakeSystem(kNodeCount);
  for (int i = 0; i < kNodeCount; ++i) {
    shared.structure.unit.push_back(i % 2);
    shared.structure.inputs.push_back({i, (i + 1 + static_cast<int>(random() % 39)) % kNodeCount});
  }
  const DriftFunction drift = [&](const Vector& x) -> Vector {
    return Vector::NullaryExpr(kNodeCount, [&](Index i) {
      const double other = x[shared.structure.inputs[i][1]];
      return -x[i] + (i % 2 == 0 ? 2 * std::tanh(2 * other) : 1.5 * std::sin(other - x[i]));
    });
  };
  System separate = shared;
  std::iota(separate.structure.unit.begin(), separate.structure.unit.end(), 0);
  const Rows states = SimulateTrack(drift, Vector::Zero(kNodeCount), {2000, 0.05, 1, 2});
  EXPECT_LT(ComputeDriftError(*FitTrack(states, 0.05, shared), drift, states),
            ComputeDriftError(*FitTrack(states, 0.05, separate), drift, states) / 3);
}

TEST(Auto, SelectsTrueInputs) {
  const Rows states = SimulateRingTrack(12, 2000);
  const ModelPtr model = FitTrack(states, 0.01);
  EXPECT_THAT(model->description().equations[5].inputs,
              UnorderedElementsAre("x4", "x5", "x6", "x7"));
  EXPECT_LT(ComputeDriftError(*model, Lorenz96Drift, states), 0.02);
}

TEST(Auto, DetectsAWeakInputOmittedAtAllSites) {
  System system = MakeSystem(30);
  system.structure = Structure::Ring(30, {0, 1});
  for (const int power : {1, 2}) {
    const DriftFunction drift = [&](const Vector& x) -> Vector {
      return Vector::NullaryExpr(
          30, [&](Index i) { return 0.4 * std::pow(x[(i + 29) % 30], power) - x[i]; });
    };
    const ModelPtr model =
        FitTrack(SimulateTrack(drift, Vector::Zero(30), {2000, 0.05, 0.8, 2}), 0.05, system);
    ASSERT_THAT(GetVerdictKinds(*model), Contains(kWrongStructure)) << power;
    EXPECT_THAT(model->description().verdicts.back().message, HasSubstr("x1 drives x2"));
  }
}

TEST(Auto, ReportsACoordinateOmittedFromItsOwnInputs) {
  System system = MakeSystem(4);
  system.structure = Structure::Ring(4, {1});
  const ModelPtr model = FitTrack(SimulateTrack(OuDrift, Vector::Zero(4), {2000}), 0.05, system);
  ASSERT_THAT(GetVerdictKinds(*model), Contains(kWrongStructure));
  EXPECT_THAT(model->description().verdicts.back().message,
              HasSubstr("x4 depends on its own value"));
}

TEST(Auto, InflatesErrorsForCrossSiteNoiseCorrelation) {
  const Rows independent = SimulateTrack(OuDrift, Vector::Zero(21), {4000, 0.05, 1, 2});
  System system = MakeSystem(20);
  system.structure = Structure::Ring(20, {0});
  const ModelPtr model =
      FitTrack((0.3 * independent.rightCols(20)).colwise() + independent.col(0), 0.05, system);
  EXPECT_THAT(GetVerdictKinds(*model), ElementsAre(kWrongStructure));
  // One track of length T gives a standard error of sqrt(2 / T), and the sites are nearly
  // identical.
  EXPECT_NEAR(GetTerms(*model, 0).at("u1").standard_error, 0.1, 0.035);
}

TEST(Auto, ResolvesNonlinearityInSevenBinnedCoordinates) {
  const DriftFunction drift = [](const Vector& x) -> Vector {
    return Vector::NullaryExpr(
        7, [&](Index i) { return 0.7 * x[i] - std::pow(x[i], 3) + 0.3 * x[(i + 1) % 7]; });
  };
  const Rows states = SimulateTrack(drift, Vector::Zero(7), {60'000, 0.03, 0.7, 2});
  const ModelPtr model = FitTrack(states, 0.03);
  EXPECT_LT(ComputeDriftError(*model, drift, states), 0.12);
  EXPECT_THAT(GetVerdictKinds(*model), IsEmpty());
}

TEST(Auto, IntervalsCoverManyWeakCouplings) {
  std::mt19937_64 random(2);
  for (const Index d : {8, 14}) {
    const Matrix rates =
        0.6 / std::sqrt(d) * SampleNormalMatrix(d, d, random) - Matrix::Identity(d, d);
    const DriftFunction drift = [&](const Vector& x) -> Vector { return rates * x; };
    const Rows states = SimulateTrack(drift, Vector::Zero(d), {2000, 0.1, 1, 2});
    const Rows points = SubsampleStates(states);
    const Evaluation evaluation =
        FitTrack(states, 0.1)->Evaluate(points, {.standard_errors = true});
    const Rows errors = evaluation.drift - points * rates.transpose();
    EXPECT_GT(
        (errors.array().abs() < 1.96 * evaluation.standard_errors.array()).cast<double>().mean(),
        0.8)
        << d;
  }
}

}  // namespace
}  // namespace driftfield
