#include "core/dynamics/noise_rotation.h"

#include <cmath>
#include <vector>

#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

std::vector<Matrix> EvaluateFullDiffusion(FieldEvaluator& evaluator, const Matrix& states) {
  const Index d = states.cols();
  Matrix diagonals(states.rows(), d);
  Matrix correlations(states.rows(), d * d);
  evaluator.EvaluateDiffusion(states, diagonals);
  evaluator.EvaluateCorrelations(states, correlations);
  std::vector<Matrix> matrices;
  for (Index row = 0; row < states.rows(); ++row) {
    const Vector roots = diagonals.row(row).cwiseSqrt();
    matrices.emplace_back(roots.asDiagonal() * correlations.row(row).reshaped(d, d) *
                          roots.asDiagonal());
  }
  return matrices;
}

}  // namespace

Vector EstimateNoiseRotationRates(FieldEvaluator& evaluator, const Matrix& probes) {
  constexpr double kRelativeShift = 1e-4;
  const Index d = probes.cols();
  const Vector inverse_scales = evaluator.GetScales().cwiseInverse();
  const std::vector<Matrix> matrices = EvaluateFullDiffusion(evaluator, probes);
  std::vector<Matrix> factors;
  for (const Matrix& matrix : matrices)
    factors.push_back(
        ComputeCholesky(matrix).value_or(Matrix(matrix.diagonal().cwiseSqrt().asDiagonal())));
  Vector rates = Vector::Zero(probes.rows());
  Vector shifts(probes.rows());
  for (Index j = 0; j < d; ++j) {
    Matrix shifted = probes;
    for (Index row = 0; row < probes.rows(); ++row) {
      shifts[row] = kRelativeShift / factors[row].col(j).cwiseProduct(inverse_scales).norm();
      shifted.row(row) += shifts[row] * factors[row].col(j);
    }
    const std::vector<Matrix> changed = EvaluateFullDiffusion(evaluator, shifted);
    for (Index row = 0; row < probes.rows(); ++row) {
      const Matrix inverse = InvertLowerTriangular(factors[row]);
      const Matrix change = Multiply(inverse, Matrix(changed[row] - matrices[row]));
      rates[row] += 2 * (Multiply(inverse, change.transpose()) / shifts[row]).squaredNorm();
    }
  }
  return rates.array().isFinite().select(rates, 0);
}

}  // namespace driftfield
