// The error of the fit in draws, evaluations, fixed points, forecasts and first passage.
#include <gtest/gtest.h>

#include "core/model/posterior_sampler.h"
#include "tests/core/analysis/known_landscapes.h"
#include "tests/core/estimation/fitting.h"

namespace driftfield::known {
namespace {

constexpr Wanted kAllOutputs{.standard_errors = true, .diffusion = true, .jacobians = true};

Vector SoftWellDrift(const Vector& x) { return 2 * x.array().tanh() - x.array(); }

TEST(PosteriorDrawTest, HasTheSpreadOfTheStandardErrors) {
  const ModelPtr model =
      FitTrack(SimulateTrack(SoftWellDrift, Vector::Ones(1), {.noise_amplitude = 1.2}), 0.05);
  const Rows points = Vector::LinSpaced(5, -2.5, 2.5);
  const Evaluation estimate = model->Evaluate(points, kAllOutputs);
  constexpr int kDrawCount = 800;  // A standard deviation then has an error of 2.5%.
  Eigen::ArrayXXd squares = Eigen::ArrayXXd::Zero(5, 3);
  for (int i = 0; i < kDrawCount; ++i) {
    const Evaluation drawn = DrawModel(*model, i)->Evaluate(points, {false, true, true});
    squares.col(0) +=
        ((drawn.drift - estimate.drift).array() / estimate.standard_errors.array()).square();
    squares.col(1) +=
        ((drawn.diffusion - estimate.diffusion).array() / estimate.diffusion_errors.array())
            .square();
    squares.col(2) +=
        ((drawn.jacobians - estimate.jacobians).array() / estimate.jacobian_errors.array())
            .square();
  }
  EXPECT_LT(((squares / kDrawCount).sqrt() - 1).abs().maxCoeff(), 0.1);
  // The variance of n squared normal increments.
  EXPECT_NEAR(*model->description().equations[0].mean_diffusion_se / 0.72, std::sqrt(2e-4), 0.003);
  ExpectError([&] { DrawModel(*DrawModel(*model, 0), 0); }, "itself a draw",
              ErrorCode::kFailedPrecondition);
}

TEST(PosteriorDrawTest, CorrelatesTheOutputsAsTheirNoises) {
  ModelData data = AddConstantErrors(MakeRotatingModel(2, 0), 1, 0);
  data.noise_correlation = Matrix{{1, 0.8}, {0.8, 1}};
  const PosteriorSampler sampler(data);
  Rows errors(2000, 2);
  for (Index i = 0; i < errors.rows(); ++i)
    errors.row(i) = Model(sampler.Draw(1, i)).Evaluate(Rows::Zero(1, 2)).drift;
  EXPECT_LT((errors.transpose() * errors / 2000 - data.noise_correlation).cwiseAbs().maxCoeff(),
            0.1);
}

// A constant error e moves the zero at 1 by e / 2, and so the slope 1 - 3 x^2 by -3 e.
TEST(FixedPointErrorTest, IncludesTheShiftOfTheZero) {
  const Model model(
      AddConstantErrors(AddOwnSupport(MakeDoubleWellModel(), Vector::Ones(1)), 0.02, 0));
  const std::vector<FixedPoint> points = FindFixedPoints(model);
  ASSERT_EQ(points.size(), 3);
  EXPECT_NEAR(points[2].eigenvalue_errors[0].real(), 0.06, 0.01);
  EXPECT_NEAR(points[2].relaxation_time.value, 0.5, 1e-6);
  EXPECT_NEAR(points[2].relaxation_time.high, 1 / (2 - 1.96 * 0.06), 0.006);
  EXPECT_TRUE(std::isnan(points[1].relaxation_time.value));
}

// The state at time t is normal with the variance D (1 - exp(-2 t)) + e^2 (1 - exp(-t))^2.
TEST(ForecastErrorTest, WidensTheQuantiles) {
  const ModelData exact =
      AddOwnSupport(MakePolynomialModel(1, {{0, -1, {0}}}, 0.25), Vector::Zero(1));
  const auto compute_sd = [](const ModelData& model, bool exclude_fit_error) {
    double sd = 0;
    const SimulationOptions options{
        .duration = 6, .step = 6, .paths = 20'000, .exclude_fit_error = exclude_fit_error};
    ForecastFan(
        Model(model), Vector::Zero(1), options, {0.1587, 0.8413},
        [&](const FanPiece& piece) { sd = (piece.quantiles(1, 1) - piece.quantiles(1, 0)) / 2; });
    return sd;
  };
  ModelData uncertain = AddConstantErrors(exact, 0.4, 0);
  EXPECT_NEAR(compute_sd(uncertain, false), std::hypot(0.5, 0.4), 0.05);
  EXPECT_EQ(compute_sd(uncertain, true), compute_sd(exact, false));
  uncertain.units[0].diffusion_uncertainty.clear();  // As release 0.1.0 stored it.
  EXPECT_EQ(compute_sd(uncertain, false), compute_sd(exact, false));
}

// At the speed v = 1, the mean time to go 5 is 5 / v, so its relative error is that of v.
TEST(PassageErrorTest, AddsTheErrorOfTheFitToThatOfThePaths) {
  const ModelData exact = MakePolynomialModel(1, {{0, 1, {}}}, 0.05);
  const Model model(AddConstantErrors(exact, 0.03, 0));
  const Region region{Vector::Constant(1, 5), Vector::Constant(1, HUGE_VAL)};
  SimulationOptions options{.duration = 100, .paths = 8000};
  const Passage passage = FirstPassage(model, Vector::Zero(1), options, region);
  EXPECT_NEAR(passage.standard_error, 0.15, 0.03);
  EXPECT_NEAR(passage.mean_interval[1] / passage.mean, std::exp(1.98 * 0.03), 0.012);
  EXPECT_EQ(passage.summary.fit_error, FitError::kComplete);

  options.exclude_fit_error = true;
  const Passage plain = FirstPassage(model, Vector::Zero(1), options, region);
  EXPECT_EQ(plain.times, passage.times);
  EXPECT_EQ(plain.standard_error, passage.monte_carlo_error);
  options.duration = 4;
  EXPECT_EQ(FirstPassage(model, Vector::Zero(1), options, region).mean_interval[1], HUGE_VAL);
}

// At D = 1, one path's time has a relative standard deviation of 63%, and the fit's error is 10%.
TEST(PassageErrorTest, EstimatesTheErrorOfTheFitWithFewPaths) {
  const Model model(AddConstantErrors(MakePolynomialModel(1, {{0, 1, {}}}, 1), 0.1, 0));
  const Region region{Vector::Constant(1, 5), Vector::Constant(1, HUGE_VAL)};
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Passage passage =
        FirstPassage(model, Vector::Zero(1), {.duration = 200, .paths = 20, .seed = seed}, region);
    const double fit_variance =
        std::pow(passage.standard_error, 2) - std::pow(passage.monte_carlo_error, 2);
    EXPECT_NEAR(std::sqrt(fit_variance) / passage.mean, 0.1, 0.05) << seed;
  }
}

}  // namespace
}  // namespace driftfield::known
