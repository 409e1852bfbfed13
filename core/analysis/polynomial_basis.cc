#include "core/analysis/polynomial_basis.h"

#include <cmath>
#include <numbers>
#include <optional>

#include "core/errors.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {

PolynomialBasis::PolynomialBasis(const Description& description, Index dimension, int max_degree,
                                 Index max_term_count)
    : terms_{Term{}} {
  for (Index k = 0; k < dimension; ++k) {
    const double period = description.system.coordinates[k].period;
    const Eigen::ArrayXd values = description.sample.col(k);
    const double sd = std::sqrt((values - values.mean()).square().mean());
    input_map_.inputs.push_back(period > 0 ? InputScale{0, period / (2 * std::numbers::pi), true}
                                           : InputScale{values.mean(), std::isnormal(sd) ? sd : 1});
  }
  std::size_t first = 0;  // Of the terms of the previous degree.
  for (int degree = 1; degree <= max_degree; ++degree) {
    const std::size_t count = terms_.size();
    for (std::size_t i = first; i < count; ++i) {
      const Monomial monomial = terms_[i].monomial;
      for (int k = degree > 1 ? monomial[degree - 2] : 0; k < input_map_.feature_count(); ++k)
        terms_.push_back(MakeMonomialTerm(MultiplyMonomial(monomial, k)));
    }
    if (degree > 1 && std::ssize(terms_) > max_term_count) {
      terms_.resize(count);
      break;
    }
    first = count;
  }
}

Matrix PolynomialBasis::Evaluate(MatrixView states) const {
  constexpr double kMaxFeature = 5;
  Matrix features(states.rows(), input_map_.feature_count());
  input_map_.Apply(states, features);
  return EvaluateBasis(terms_, features.cwiseMax(-kMaxFeature).cwiseMin(kMaxFeature));
}

Matrix ComputeRidgeWhitener(Matrix gram) {
  constexpr double kRelativeRidge = 1e-5;
  const Vector scales = (gram.diagonal().array() + 1e-300).rsqrt();
  gram = scales.asDiagonal() * gram * scales.asDiagonal();
  gram.diagonal().setConstant(1 + kRelativeRidge);
  const std::optional<Matrix> root = ComputeInverseCholesky(gram);
  if (!root) {
    throw FailedPrecondition("the Gram matrix of {} test functions is not positive definite",
                             gram.rows());
  }
  return *root * scales.asDiagonal();
}

}  // namespace driftfield
