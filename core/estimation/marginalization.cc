#include "core/estimation/marginalization.h"

#include <numeric>

#include "core/errors.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/products.h"

namespace driftfield {

std::vector<Index> ListRange(Index begin, Index end) {
  std::vector<Index> indices(end - begin);
  std::iota(indices.begin(), indices.end(), begin);
  return indices;
}

Matrix FactorPosterior(const Matrix& gram, const NuisanceColumns& nuisance) {
  Matrix precision = gram(nuisance.columns, nuisance.columns);
  precision.diagonal() += Eigen::Map<const Vector>(nuisance.precisions.data(), precision.rows());
  const Vector scales = precision.diagonal().cwiseSqrt().cwiseInverse();
  precision = scales.asDiagonal() * precision * scales.asDiagonal();
  precision.diagonal().array() += 1e-13;
  const std::optional<Matrix> root = ComputeInverseCholesky(precision);
  if (!root) {
    throw FailedPrecondition("the information matrix is not positive definite ({} parameters)",
                             precision.rows());
  }
  return *root * scales.asDiagonal();
}

LinearSystem Marginalize(const LinearSystem& system, const std::vector<Index>& kept,
                         const NuisanceColumns& nuisance) {
  LinearSystem marginal{system.gram(kept, kept), system.moments(kept)};
  if (nuisance.columns.empty()) return marginal;
  const Matrix root = FactorPosterior(system.gram, nuisance);
  const Matrix whitened = Multiply(root, Matrix(system.gram(nuisance.columns, kept)));
  marginal.gram -= ComputeGram(whitened);
  marginal.moments -= MultiplyTransposed(whitened, root * Vector(system.moments(nuisance.columns)));
  return marginal;
}

}  // namespace driftfield
