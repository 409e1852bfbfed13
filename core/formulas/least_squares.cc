#include "core/formulas/least_squares.h"

#include <cmath>
#include <optional>
#include <utility>

#include "core/errors.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

double SumSquares(const Vector& residuals) {
  const double sum = residuals.squaredNorm();
  return residuals.size() > 0 && std::isfinite(sum) ? sum : HUGE_VAL;
}

}  // namespace

LeastSquaresPoint EvaluateSquares(const ResidualFunction& compute_residuals, Vector parameters) {
  const double sum = SumSquares(compute_residuals(parameters));
  return {std::move(parameters), sum};
}

LeastSquaresPoint MinimizeSquares(const ResidualFunction& compute_residuals, Vector start,
                                  const Vector& scales, int max_iteration_count) {
  constexpr double kRelativeShift = 1e-6;
  constexpr double kMinGain = 0.003;
  constexpr double kMaxDamping = 1e3;
  Vector residuals = compute_residuals(start);
  LeastSquaresPoint point{std::move(start), SumSquares(residuals)};
  if (scales.size() == 0 || point.sum_of_squares == HUGE_VAL) return point;
  double damping = 1e-4;
  for (int iteration = 0; iteration < max_iteration_count; ++iteration) {
    Matrix jacobian = Matrix::Zero(residuals.size(), scales.size());
    for (Index k = 0; k < scales.size(); ++k) {
      Vector shifted = point.parameters;
      shifted[k] += kRelativeShift * scales[k];
      const Vector moved = compute_residuals(shifted);
      if (SumSquares(moved) < HUGE_VAL) jacobian.col(k) = (residuals - moved) / kRelativeShift;
    }
    const Matrix gram = ComputeGram(jacobian);
    const Vector gradient = MultiplyTransposed(jacobian, residuals);
    const double previous_sum = point.sum_of_squares;
    for (; damping < kMaxDamping; damping *= 10) {
      Matrix damped = gram;
      damped.diagonal().array() += damping * (gram.diagonal().array() + 1);
      const std::optional<Vector> step = SolvePositiveDefinite(damped, gradient);
      if (!step) continue;
      const Vector next = point.parameters + step->cwiseProduct(scales);
      Vector next_residuals = compute_residuals(next);
      if (SumSquares(next_residuals) > previous_sum) continue;
      point = {next, SumSquares(next_residuals)};
      residuals = std::move(next_residuals);
      damping /= 10;
      break;
    }
    if (previous_sum - point.sum_of_squares < kMinGain) break;
  }
  return point;
}

Matrix FactorInverseGram(const Matrix& gram) {
  const Vector scales = gram.diagonal().cwiseMax(1e-280).cwiseSqrt().cwiseInverse();
  Matrix scaled = scales.asDiagonal() * gram * scales.asDiagonal();
  for (const double ridge : {1e-13, 1e-10, 1e-7, 1e-4}) {
    scaled.diagonal().setConstant(1 + ridge);
    if (const std::optional<Matrix> root = ComputeInverseCholesky(scaled))
      return *root * scales.asDiagonal();
  }
  throw FailedPrecondition(
      "the information matrix of {} parameters is not positive definite; check the data for "
      "extreme values",
      gram.rows());
}

}  // namespace driftfield
