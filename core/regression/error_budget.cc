#include "core/regression/error_budget.h"

namespace driftfield {

ErrorComponent MakeErrorComponent(ErrorSource source, const Expansion& error,
                                  double relative_bias) {
  return {source, {error.terms, error.coefficients}, relative_bias};
}

Uncertainty CombineErrors(const ErrorBudget& budget) {
  Uncertainty total;
  for (const ErrorComponent& component : budget) {
    const auto& [terms, factor] = component.uncertainty;
    total.terms.insert(total.terms.end(), terms.begin(), terms.end());
    total.factor.conservativeResizeLike(
        Matrix::Zero(total.factor.rows() + factor.rows(), total.factor.cols() + factor.cols()));
    total.factor.bottomRightCorner(factor.rows(), factor.cols()) = factor;
  }
  return total;
}

}  // namespace driftfield
