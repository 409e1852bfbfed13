// Simulations with jumps, boundaries and a state-dependent diffusion matrix, against closed forms.
#include <gtest/gtest.h>
#include <tbb/task_arena.h>

#include <cmath>

#include "known_models.h"

namespace driftfield::known {
namespace {

constexpr Index kEndPathCount = 20'000;

Rows SampleEndStates(const ModelData& model, const Vector& start, double duration) {
  Rows ends(kEndPathCount, start.size());
  SimulatePaths(Model(model), start, {.duration = duration, .step = duration, .paths = ends.rows()},
                [&](const PathPiece& piece) { ends.row(piece.path) = piece.states.row(1); });
  return ends;
}

Passage SamplePassage(const ModelData& model, double start, double lower, double upper) {
  return FirstPassage(Model(model), Vector::Constant(1, start), {.duration = 40, .paths = 4000},
                      {Vector::Constant(1, lower), Vector::Constant(1, upper)});
}

TEST(JumpSimulation, GivesTheStationaryCumulants) {
  // Under the drift -x, cumulant n is the rate times the sizes' moment n, over n, plus D for n = 2.
  ModelData model = MakePolynomialModel(1, {{0, -1, {0}}}, 0.1);
  model.units[0].jumps = {{.components = {{0.8, -0.5, 0.2}, {0.2, 1, 0.5}}}};
  const Eigen::ArrayXd ends = SampleEndStates(model, Vector::Zero(1), 6).col(0);
  EXPECT_NEAR(ends.mean(), -0.2, 0.015);
  EXPECT_NEAR((ends - ends.mean()).square().mean(), 0.1 + (0.8 * 0.29 + 0.2 * 1.25) / 2, 0.015);
  EXPECT_NEAR((ends - ends.mean()).cube().mean(), (0.8 * -0.185 + 0.2 * 1.75) / 3, 0.02);

  tbb::task_arena(1).execute([&] {
    EXPECT_TRUE((SampleEndStates(model, Vector::Zero(1), 6).col(0).array() == ends).all());
  });
}

TEST(JumpSimulation, FirstPassageCountsLandingsAndNotJumpsAcrossTheRegion) {
  ModelData model = MakePolynomialModel(1, {}, 1e-8);
  model.units[0].jumps = {{.components = {{0.5, 1, 1e-3}}}};
  const Passage passage = SamplePassage(model, 0, 2.5, HUGE_VAL);
  EXPECT_NEAR(passage.mean, 3 / 0.5, 4 * passage.standard_error);
  EXPECT_EQ(SamplePassage(model, 0, 2.3, 2.7).arrived, 0);
}

TEST(BoundarySimulation, ReflectionGivesTheExponentialDensity) {
  // The drift -1 and D = 0.5 above a wall at 2 give the density exp(-2 (x - 2)).
  ModelData model = MakePolynomialModel(1, {{0, -1, {}}}, 0.5);
  model.units[0].boundaries = {{.position = 2}};
  const Rows ends = SampleEndStates(model, Vector::Constant(1, 2.5), 8);
  EXPECT_GE(ends.minCoeff(), 2);
  EXPECT_NEAR(ends.mean(), 2.5, 0.015);
}

TEST(BoundarySimulation, AbsorptionHasTheProbabilityOfTheReflectionPrinciple) {
  ModelData model = MakePolynomialModel(1, {}, 0.5);
  model.units[0].boundaries = {{.position = 1, .is_upper = true, .is_absorbing = true}};
  const Rows ends = SampleEndStates(model, Vector::Zero(1), 2);
  EXPECT_EQ(ends.maxCoeff(), 1);
  EXPECT_NEAR((ends.array() == 1).cast<double>().mean(), std::erfc(0.5), 0.012);
}

TEST(BoundarySimulation, FirstPassageRespectsBoundaries) {
  // From x, with a wall at 0, the mean time to reach 1 is (1 - x^2) / (2 D).
  for (const bool is_absorbing : {false, true}) {
    ModelData model = MakePolynomialModel(1, {}, 0.5);
    model.units[0].boundaries = {{.position = 0}, {0, 1, /*is_upper=*/true, is_absorbing}};
    const Passage passage = SamplePassage(model, 0.2, 1, HUGE_VAL);
    EXPECT_NEAR(passage.mean, 0.96, 4 * passage.standard_error) << is_absorbing;
    EXPECT_EQ(SamplePassage(model, 0.2, 1.05, HUGE_VAL).arrived, 0);
  }
}

TEST(DiffusionMatrixEvaluation, IsTheScaledMatrixExponential) {
  // exp of [[0, a], [a, 0]] is [[cosh a, sinh a], [sinh a, cosh a]]. Here a = x1.
  ModelData model = MakePolynomialModel(2, {});
  model.noise_correlation = Matrix::Identity(2, 2);
  model.units[0].diffusion_matrix = {MakePolynomialField(2, {{0, std::log(4), {}}}),
                                     MakePolynomialField(3, {{1, 1, {0}}})};
  const Rows points{{-3, 0}, {0.5, 7}};
  const Rows diffusion = Model(model).Evaluate(points, {.diffusion = true}).diffusion;
  for (Index i = 0; i < points.rows(); ++i) {
    const double a = points(i, 0);
    const Rows expected{{4 * std::cosh(a), 2 * std::sinh(a), 2 * std::sinh(a), std::cosh(a)}};
    EXPECT_TRUE(diffusion.row(i).isApprox(expected, 1e-10)) << diffusion.row(i);
  }
}

}  // namespace
}  // namespace driftfield::known
