#include "core/model/field_evaluator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numbers>

#include "core/model/model_validation.h"
#include "core/model/support_locator.h"
#include "core/numerics/field_checks.h"
#include "known_models.h"
#include "tests/core/simd_target_test.h"

namespace driftfield::known {
namespace {

constexpr double kPi = std::numbers::pi;

Matrix EvaluateModelDrift(const ModelData& model, const Matrix& states) {
  Matrix drift(states.rows(), states.cols());
  FieldEvaluator(model).EvaluateDrift(states, drift);
  return drift;
}

double ComputeInsideFraction(const ModelData& model, const Matrix& states) {
  std::vector<std::uint8_t> inside(states.rows());
  FieldEvaluator(model).ClassifyInside(states, inside);
  return static_cast<double>(std::count(inside.begin(), inside.end(), 1)) / states.rows();
}

// The states of the trajectories from `starts` after `duration`.
Matrix IntegrateToEnd(const ModelData& model, const Rows& starts, double duration) {
  Matrix ends(starts.rows(), starts.cols());
  IntegrateTrajectory(Model(model), starts, {.times = {duration}, .relative_tolerance = 1e-5},
                      [&](const PathPiece& piece) { ends.row(piece.path) = piece.states; });
  return ends;
}

Rows SimulateLorenzTrack(std::uint64_t seed) {
  return SampleTrack(MakeLorenz63Model(), Vector{{-5.0, -7.0, 20.0}}, 10'000, 0.01, seed);
}

class LocatorTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(LocatorTest);

TEST_P(LocatorTest, MatchesReferenceFormula) {
  std::srand(4);
  for (const int f : {1, 3, 9}) {
    const Support support =
        AddSupport(MakePolynomialModel(f, {}), Rows::Random(2000, f)).units[0].support;
    const Matrix points = 3 * Matrix::Random(203, f);
    Matrix location(203, Location::kTarget + f);
    ASSERT_TRUE(Locator(support).Locate(points, 0, location));
    for (Index i = 0; i < points.rows(); ++i) {
      Eigen::ArrayXd levels = Eigen::ArrayXd::Zero(support.centres.cols());
      for (Index j = 0; j < levels.size(); ++j) {
        const Vector offset = points.row(i).transpose() - support.centres.col(j);
        for (Index row = 0; row < f; ++row) {
          const auto weights = support.whiteners.col(j).segment(row * (row + 1) / 2, row + 1);
          levels[j] += std::pow(weights.dot(offset.head(row + 1)), 2);
        }
      }
      const double t = std::clamp(std::pow(levels.pow(-8).sum(), -1.0 / 8) - 1, 0.0, 1.0);
      EXPECT_NEAR(location(i, Location::kLevel) / levels.minCoeff(), 1, 1e-10);
      EXPECT_NEAR(location(i, Location::kWeight), t * t * t * (10 - 15 * t + 6 * t * t), 1e-10);
    }
  }
}

TEST_P(LocatorTest, GridDoesNotChangeResults) {
  std::srand(5);
  for (const Rows& data :
       {Rows(Rows::Random(2000, 1)), Rows(Rows::Random(300, 2)), SimulateLorenzTrack(1)}) {
    const Index f = data.cols();
    const Rows standard = data / data.cwiseAbs().maxCoeff();
    const Support support = AddSupport(MakePolynomialModel(f, {}), 2 * standard).units[0].support;
    const Matrix points = 4 * Matrix::Random(15'001, f);
    Matrix uncached(points.rows(), Location::kTarget + f);
    Matrix cached = uncached;
    Locator locator(support);
    locator.Locate(points, 1, cached);
    for (const double stop_level : {support.inside_level, 1.0}) {
      Locator(support).Locate(points, stop_level, uncached);
      locator.Locate(points, stop_level, cached);
      EXPECT_TRUE(uncached.col(Location::kWeight) == cached.col(Location::kWeight));
      EXPECT_TRUE(uncached.col(Location::kLevel).cwiseMax(stop_level) ==
                  cached.col(Location::kLevel).cwiseMax(stop_level));
    }
  }
}

TEST(FieldEvaluator, HeldOutStatesAreInsideAndUnblended) {
  const ModelData model = AddSupport(MakeLorenz63Model(), SimulateLorenzTrack(1));
  ASSERT_NO_THROW(ValidateSupport(model.units[0]));
  const Matrix held_out = SimulateLorenzTrack(2);
  EXPECT_GT(ComputeInsideFraction(model, held_out), 0.98);
  EXPECT_EQ(EvaluateModelDrift(model, held_out), EvaluateModelDrift(MakeLorenz63Model(), held_out));
}

TEST(FieldEvaluator, DistantStartsReturnToTheSupport) {
  const ModelData model = AddSupport(MakeLorenz63Model(), SimulateLorenzTrack(1));
  std::srand(1);
  const Rows starts = 150 * Rows::Random(50, 3).rowwise().normalized();
  EXPECT_EQ(ComputeInsideFraction(model, starts), 0);
  EXPECT_EQ(ComputeInsideFraction(model, IntegrateToEnd(model, starts, 20)), 1);
}

TEST(FieldEvaluator, BoundsADivergentPolynomial) {
  const ModelData unbounded = MakePolynomialModel(1, {{0, -1, {0}}, {0, 0.05, {0, 0, 0}}}, 0.2);
  const ModelData model =
      AddSupport(unbounded, SampleTrack(unbounded, Vector::Zero(1), 5000, 0.1, 1));
  const Rows starts{{-1e100}, {-6.0}, {6.0}, {1e6}};
  EXPECT_LT(IntegrateToEnd(model, starts, 2000).cwiseAbs().maxCoeff(), 1e-3);
}

TEST(FieldEvaluator, TheHoleOfACycleIsOutside) {
  const ModelData model =
      AddSupport(MakeHopfModel(), SampleTrack(MakeHopfModel(), Vector{{1.0, 0.0}}, 5000, 0.1, 1));
  EXPECT_EQ(ComputeInsideFraction(model, Matrix{{0, 0}, {0.3, 0.3}, {1.7, 0}}), 0);
  EXPECT_NEAR(IntegrateToEnd(model, Rows{{0.01, 0.02}}, 50).norm(), 1, 1e-3);
}

TEST(FieldEvaluator, HasNoFixedPointBetweenClusters) {
  Rows track = SampleTrack(MakeDoubleWellModel(0.005), Vector::Ones(1), 4000, 0.1, 1);
  track.bottomRows(1000) *= -1;
  const ModelData model = AddSupport(MakeDoubleWellModel(), track);
  const Rows starts = Vector::LinSpaced(40, -0.5, 0.5);
  EXPECT_EQ(ComputeInsideFraction(model, starts), 0);
  EXPECT_EQ(ComputeInsideFraction(model, IntegrateToEnd(model, starts, 300)), 1);
}

TEST(FieldEvaluator, GrowthIsUnblendedWithinItsRange) {
  const ModelData unbounded = MakePolynomialModel(1, {{0, 1, {0}}});
  const Rows track = Vector::LinSpaced(200'000, 0, 25).array().exp();
  const Matrix range = Vector::LinSpaced(1000, 1, track.maxCoeff());
  EXPECT_EQ(EvaluateModelDrift(AddSupport(unbounded, track), range),
            EvaluateModelDrift(unbounded, range));
}

TEST(FieldEvaluator, CoversABriefExcursionButNotAnOutlier) {
  Rows track = SampleTrack(MakeDoubleWellModel(), Vector::Ones(1), 300'000, 0.05, 1);
  track.middleRows(123'456, 4) = Rows{{5.0}, {8.0}, {7.0}, {4.0}};
  track(200'000) = -50;
  const ModelData model = AddSupport(MakeDoubleWellModel(), track);
  EXPECT_EQ(ComputeInsideFraction(model, Matrix{{5.0}, {8.0}}), 1);
  EXPECT_EQ(ComputeInsideFraction(model, Matrix{{-50.0}, {-8.0}}), 0);
}

TEST(FieldEvaluator, CoversAnExcursionSlightlyLargerThanObserved) {
  Rows track = SampleTrack(MakeDoubleWellModel(), Vector::Ones(1), 20'000, 0.05, 1);
  track.middleRows(5000, 4) = Rows{{19.0}, {20.0}, {20.0}, {19.0}};
  const ModelData model = AddSupport(MakeDoubleWellModel(), track);
  Matrix fraction(2, 1);
  FieldEvaluator(model).ComputeExtrapolationWeight(Matrix{{23.0}, {35.0}}, fraction);
  EXPECT_EQ(fraction, (Matrix{{0.0}, {1.0}}));
}

TEST(FieldEvaluator, SupportIgnoresTheOrderAndUnitsOfColumnsAndRows) {
  const Rows track = SimulateLorenzTrack(1).topRows(3000);
  const auto change = [](const Matrix& states) -> Matrix {
    return (states.rowwise().reverse() * Vector{{1e-6, -3.0, 1e5}}.asDiagonal()).array() + 7;
  };
  std::srand(2);
  const Matrix points = 40 * Matrix::Random(500, 3);
  Matrix fraction(500, 3);
  Matrix changed_fraction(500, 3);
  FieldEvaluator(AddSupport(MakeLorenz63Model(), track))
      .ComputeExtrapolationWeight(points, fraction);
  FieldEvaluator(AddSupport(MakeLorenz63Model(), change(track).colwise().reverse()))
      .ComputeExtrapolationWeight(change(points), changed_fraction);
  EXPECT_GT((fraction.array() * (1 - fraction.array()) > 0).count(), 30);
  EXPECT_LT((fraction - changed_fraction).cwiseAbs().maxCoeff(), 1e-6);
}

TEST(FieldEvaluator, AnglesWrap) {
  const ModelData unbounded = MakePolynomialModel(1, {{0, 2, {1}}}, 0.05, 2 * kPi);  // 2 sin x.
  const ModelData model =
      AddSupport(unbounded, SampleTrack(unbounded, Vector{{kPi}}, 3000, 0.1, 1));
  EXPECT_EQ(ComputeInsideFraction(model, Matrix{{kPi - 0.1}, {0.1 - kPi}, {21 * kPi}}), 1);
  EXPECT_EQ(ComputeInsideFraction(model, Matrix{{0.0}, {1.0}}), 0);
  EXPECT_NEAR(std::abs(IntegrateToEnd(model, Rows{{0.3}}, 100)(0)), kPi, 1e-3);
}

TEST(FieldEvaluator, RestoresACoordinateThatIsNoInput) {
  ModelData unbounded = MakeRingModel(3, {1}, {});
  std::srand(3);
  const ModelData model = AddSupport(unbounded, Rows::Random(2000, 3));
  EXPECT_LT(EvaluateModelDrift(model, Matrix{{50, 0, 0}})(0), 0);
  EXPECT_LT(FieldEvaluator(model).EvaluateDenseJacobian(Vector{{50.0, 0.0, 0.0}})(0, 0), 0);
}

TEST(FieldEvaluator, JacobiansAreExactInsideAndMatchDifferencesThroughTheBlend) {
  const ModelData model =
      AddSupport(MakeHopfModel(), SampleTrack(MakeHopfModel(), Vector{{1.0, 0.0}}, 5000, 0.1, 1));
  const Matrix states = Vector::LinSpaced(300, 1, 4) * Matrix{{1.0, 0.0}};
  Matrix jacobians(300, 4);
  FieldEvaluator(model).EvaluateJacobians(states, jacobians);
  EXPECT_LT((jacobians.row(0) - Matrix{{-2, -1, 1, 0}}).norm(), 1e-8);
  const Matrix offset = Matrix{{1e-4, 0.0}}.replicate(300, 1);
  const Matrix slopes =
      (EvaluateModelDrift(model, states + offset) - EvaluateModelDrift(model, states - offset)) /
      2e-4;
  EXPECT_LT((slopes - jacobians(Eigen::all, {0, 2})).cwiseAbs().maxCoeff(), 1e-3);
}

TEST(FieldEvaluator, SharedUnitsMatchTheirFormula) {
  constexpr int kSize = 600;
  const ModelData unbounded = MakeRingModel(
      kSize, {-2, -1, 0, 1}, {{0, 8, {}}, {0, -1, {2}}, {0, 1, {1, 3}}, {0, -1, {0, 1}}});
  const Rows track = SampleTrack(unbounded, Vector::Zero(kSize), 1200, 0.01, 1);
  const ModelData model = AddSupport(unbounded, track.middleRows(700, 200));
  const Matrix x = track.bottomRows(3);
  EXPECT_EQ(ComputeInsideFraction(model, x), 1);
  const Matrix drift = EvaluateModelDrift(model, x);
  Matrix jacobians(3, 4 * kSize);
  FieldEvaluator(model).EvaluateJacobians(x, jacobians);
  for (int i = 2; i + 1 < kSize; ++i) {
    EXPECT_NEAR(drift(2, i), (x(2, i + 1) - x(2, i - 2)) * x(2, i - 1) - x(2, i) + 8, 1e-10);
    EXPECT_NEAR(jacobians(2, 4 * i + 3), x(2, i - 1), 1e-6);
  }
  EXPECT_EQ(ComputeInsideFraction(
                model, IntegrateToEnd(model, Rows::Constant(1, kSize, 60) + x.row(0), 10)),
            1);
}

TEST(FieldEvaluator, DiffusionStaysBoundedFarAway) {
  ModelData unbounded = MakeDoubleWellModel();
  unbounded.units[0].log_diffusion = MakePolynomialField(1, {{0, -2, {}}, {0, 0.1, {0, 0}}});
  const ModelData model =
      AddSupport(unbounded, SampleTrack(unbounded, Vector::Ones(1), 2000, 0.1, 1));
  Matrix diffusion(2, 1);
  FieldEvaluator(model).EvaluateDiffusion(Matrix{{1.0}, {1e200}}, diffusion);
  EXPECT_NEAR(diffusion(0), std::exp(-1.9), 1e-10);
  EXPECT_NEAR(diffusion(1), std::exp(-1.9), 0.02);
}

TEST(FieldEvaluator, RejectsInvalidSupports) {
  const Unit valid_unit = AddSupport(MakeHopfModel(), Rows::Random(30, 2)).units[0];
  ASSERT_NO_THROW(ValidateSupport(valid_unit));
  const std::vector<std::function<void(Support&)>> corruptions{
      [](Support& s) { s.centres.resize(3, 1); }, [](Support& s) { s.whiteners(0) = std::nan(""); },
      [](Support& s) { s.extra_outputs = {5}; }, [](Support& s) { s.far_log_diffusion.resize(0); },
      [](Support& s) { s.restoring_rate = -1; }};
  for (const auto& corrupt : corruptions) {
    Unit unit = valid_unit;
    corrupt(unit.support);
    EXPECT_THROW(ValidateSupport(unit), FieldError);
  }
}

}  // namespace
}  // namespace driftfield::known
