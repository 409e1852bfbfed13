#include "core/formulas/omitted_terms.h"

#include <cmath>

namespace driftfield {

// If the column is present, its coefficient b has the posterior mean s z / sqrt(u) and variance
// s / u, where u is `unexplained`, z its z-score and s its shrinkage factor. The fit's coefficients
// are then biased by b times `regression`.
OmissionEffect AssessOmission(const OmittedColumn& column, const Vector& standard_errors,
                              double signal) {
  constexpr double kMinProbability = 0.45;
  constexpr double kMinRelativeSize = 0.1;
  constexpr double kMinBiasZScore = 1.5;
  const double information = column.unexplained * column.prior_variance;
  const double variance = column.prior_variance / (1 + information);
  const double mean = variance * column.residual_product;
  OmissionEffect effect{1 / (1 + std::exp(column.log_odds_against + std::log1p(information) / 2 -
                                          mean * column.residual_product / 2))};
  effect.variances = effect.probability * (variance + mean * mean) * column.regression.cwiseAbs2();
  if (!effect.variances.allFinite()) return {0, Vector::Zero(standard_errors.size())};
  effect.is_needed =
      effect.probability > kMinProbability &&
      mean * mean * column.sum_of_squares > kMinRelativeSize * kMinRelativeSize * signal &&
      ((mean * column.regression).array().abs() > kMinBiasZScore * standard_errors.array()).any();
  return effect;
}

}  // namespace driftfield
