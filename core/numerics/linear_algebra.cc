#include "core/numerics/linear_algebra.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

#include "core/numerics/products.h"

namespace driftfield {

// Up to this size, plain loops are faster than Eigen's blocked algorithms.
constexpr Index kMaxUnblockedSize = 32;

std::optional<Matrix> ComputeCholesky(const Matrix& a) {
  const Index n = a.rows();
  if (n > kMaxUnblockedSize) {
    const Eigen::LLT<Matrix> factor(a);
    if (factor.info() != Eigen::Success || !factor.matrixLLT().diagonal().allFinite()) return {};
    return Matrix(factor.matrixL());
  }
  Matrix lower = Matrix::Zero(n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) {
      double sum = a(i, j);
      for (Index k = 0; k < j; ++k) sum -= lower(i, k) * lower(j, k);
      lower(i, j) = sum;
    }
    if (!(lower(j, j) > 0 && lower(j, j) < HUGE_VAL)) return {};
    const double root = std::sqrt(lower(j, j));
    for (Index i = j; i < n; ++i) lower(i, j) /= root;
  }
  return lower;
}

Matrix InvertLowerTriangular(const Matrix& lower) {
  const Index n = lower.rows();
  Matrix inverse = Matrix::Zero(n, n);
  if (n <= kMaxUnblockedSize) {
    for (Index i = 0; i < n; ++i) {
      inverse(i, i) = 1 / lower(i, i);
      for (Index j = 0; j < i; ++j) {
        double sum = 0;
        for (Index k = j; k < i; ++k) sum -= lower(i, k) * inverse(k, j);
        inverse(i, j) = sum * inverse(i, i);
      }
    }
    return inverse;
  }
  // By halves, so that most of the work is in the vectorised product.
  const Index top = n / 2;
  const Index rest = n - top;
  inverse.topLeftCorner(top, top) = InvertLowerTriangular(lower.topLeftCorner(top, top));
  inverse.bottomRightCorner(rest, rest) =
      InvertLowerTriangular(lower.bottomRightCorner(rest, rest));
  inverse.bottomLeftCorner(rest, top) =
      -Multiply(inverse.bottomRightCorner(rest, rest),
                Multiply(lower.bottomLeftCorner(rest, top), inverse.topLeftCorner(top, top)));
  return inverse;
}

std::optional<Matrix> ComputeInverseCholesky(const Matrix& a) {
  const std::optional<Matrix> lower = ComputeCholesky(a);
  if (!lower) return {};
  return InvertLowerTriangular(*lower);
}

std::optional<Vector> SolvePositiveDefinite(const Matrix& a, const Vector& b) {
  const std::optional<Matrix> root = ComputeInverseCholesky(a);
  if (!root) return {};
  return Vector(root->transpose() * (*root * b));
}

Matrix ComputeLowRankFactor(const Matrix& a, double tolerance) {
  const Index n = a.rows();
  const Vector diagonal = a.diagonal().cwiseMax(1e-300);
  Vector residual_diagonal = a.diagonal();
  Matrix factor(n, n);
  Index rank = 0;
  for (; rank < n; ++rank) {
    Index pivot = 0;
    if (!(residual_diagonal.cwiseQuotient(diagonal).maxCoeff(&pivot) > tolerance)) break;
    const Vector pivot_row = factor.row(pivot).head(rank);
    factor.col(rank) =
        (a.col(pivot) - factor.leftCols(rank) * pivot_row) / std::sqrt(residual_diagonal[pivot]);
    residual_diagonal -= factor.col(rank).cwiseAbs2();
  }
  return rank > 0 ? Matrix(factor.leftCols(rank)) : Matrix::Zero(n, 1);
}

Matrix ComputePrincipalAxes(const Matrix& a) {
  return Eigen::SelfAdjointEigenSolver<Matrix>(a).eigenvectors().rowwise().reverse();
}

GroupEvidence::GroupEvidence(MatrixView sparsity, const Vector& quality)
    : first_{sparsity(0, 0), 0, quality[0]} {
  if (quality.size() == 1) return;
  // The reduction leaves the first row and column in place.
  const Eigen::Tridiagonalization<Matrix> form(sparsity);
  Vector rotated = quality;
  rotated.applyOnTheLeft(form.matrixQ().transpose());
  others_.reserve(quality.size() - 1);
  for (Index i = 1; i < quality.size(); ++i)
    others_.push_back({form.diagonal()[i], form.subDiagonal()[i - 1], rotated[i]});
}

GroupEvidence::Parts GroupEvidence::ComputeParts(double variance) const {
  // The LDL' recurrence on I + v S. Its pivots are at least 1, unless S is lost to rounding.
  double pivot = 1 + variance * first_.diagonal;
  if (!(pivot > 0.5)) return {0, HUGE_VAL};
  double solved = first_.quality;
  double fit = solved * solved / pivot;
  double determinant = pivot;
  double log_determinant = 0;
  for (const Row& row : others_) {
    if (determinant > 1e200) log_determinant += std::log(std::exchange(determinant, 1.0));
    const double coupling = variance * row.subdiagonal;
    const double ratio = coupling / pivot;
    pivot = 1 + variance * row.diagonal - ratio * coupling;
    if (!(pivot > 0.5)) return {0, HUGE_VAL};
    solved = row.quality - ratio * solved;
    fit += solved * solved / pivot;
    determinant *= pivot;
  }
  return {variance * fit / 2, (log_determinant + std::log(determinant)) / 2};
}

}  // namespace driftfield
