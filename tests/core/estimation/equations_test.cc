#include "core/estimation/equations.h"

#include <gtest/gtest.h>

#include <cmath>

namespace driftfield {
namespace {

TEST(Equations, ReportsCoefficientsInUserUnits) {
  // V = 2 x - x^3 and D = 0.25, on the feature (x - 1) / 2.
  const InputMap input_map{{{.origin = 1, .scale = 2}}};
  const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(50, -2, 3);
  const BinnedSamples samples{(x - 1) / 2, Vector::Constant(50, 1e4), 2 * x - x.cube()};
  const RegressionResult drift =
      FitSparseRegression(samples, Prior(input_map), {}, SearchMode::kPolynomial, [] {});
  const ErrorBudget errors = {MakeErrorComponent(ErrorSource::kDiscretization,
                                                 {drift.mean.terms, 0.1 * drift.mean.coefficients},
                                                 /*relative_bias=*/0.1)};
  const Field log_diffusion = MakeConstantField(Vector{{0, std::log(0.25)}});

  const Equation equation = ExtractEquation({.name = "x",
                                             .input_map = input_map,
                                             .input_names = {"x"},
                                             .drift = drift,
                                             .drift_samples = samples,
                                             .drift_errors = errors,
                                             .log_diffusion = log_diffusion,
                                             .log_diffusion_output = 1,
                                             .state_samples = samples},
                                            /*min_z_score=*/3.3);
  ASSERT_EQ(equation.terms.size(), 2);
  EXPECT_EQ(equation.terms[0].term, "x");
  EXPECT_NEAR(equation.terms[0].coefficient, 2, 1e-6);
  EXPECT_EQ(equation.terms[1].term, "x^3");
  EXPECT_NEAR(equation.terms[1].coefficient, -1, 1e-6);
  // The sampling error is below 1e-3, so the relative bias dominates.
  EXPECT_NEAR(equation.terms[1].standard_error, 0.1, 1e-5);
  EXPECT_NEAR(equation.relative_error, 0.1, 1e-12);
  EXPECT_NEAR(equation.mean_diffusion, 0.25, 1e-9);
}

}  // namespace
}  // namespace driftfield
