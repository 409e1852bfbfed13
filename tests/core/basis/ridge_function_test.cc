#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "core/basis/term.h"
#include "tests/core/simd_target_test.h"

namespace driftfield {
namespace {

class RidgeFunctionTest : public SimdTargetTest {};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(RidgeFunctionTest);

TEST_P(RidgeFunctionTest, MatchesItsFormulaAndIsFiniteOutsideItsDomain) {
  using enum RidgeFunction;
  constexpr double kExponent = 0.8;
  const std::map<RidgeFunction, double (*)(double)> formulas = {
      {kSigmoid, [](double u) { return std::tanh(u); }},
      {kGaussian, [](double u) { return std::exp(-u * u / 2); }},
      {kLorentzian, [](double u) { return 1 / (1 + u * u); }},
      {kSoftplus, [](double u) { return std::log1p(std::exp(u)); }},
      {kSine, [](double u) { return std::sin(u); }},
      {kExponential, [](double u) { return std::exp(u); }},
      {kLogarithm, [](double u) { return std::log(u); }},
      {kPower, [](double u) { return (std::pow(u, kExponent) - 1) / kExponent; }},
      {kHill, [](double u) { return std::tanh(std::log1p(kExponent * u) / kExponent); }}};
  const Eigen::ArrayXd u = Eigen::ArrayXd::LinSpaced(37, 1, 5);
  const Eigen::ArrayXd extremes{{-1e100, -70, -1.25, 0, 70, 1e100}};
  for (const auto& [ridge_function, formula] : formulas) {
    SCOPED_TRACE(static_cast<int>(ridge_function));
    const Eigen::ArrayXd values = EvaluateRidgeFunction(ridge_function, u, kExponent);
    const double tolerance = ridge_function == kHill ? 1e-4 : 1e-10;  // Its logarithm is smoothed.
    for (Index i = 0; i < u.size(); ++i) EXPECT_NEAR(values[i], formula(u[i]), tolerance);
    EXPECT_TRUE(EvaluateRidgeFunction(ridge_function, extremes, kExponent).allFinite());
  }
}

}  // namespace
}  // namespace driftfield
