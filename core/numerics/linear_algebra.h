// Small dense factorizations, instantiated once.
#pragma once

#include <optional>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// L with L L' = a, or nothing if `a` is not positive definite.
std::optional<Matrix> ComputeCholesky(const Matrix& a);

// The inverse of a lower triangular matrix.
Matrix InvertLowerTriangular(const Matrix& lower);

// R = L^-1, so that a^-1 = R' R, or nothing if `a` is not positive definite.
std::optional<Matrix> ComputeInverseCholesky(const Matrix& a);

// x with a x = b, as R' (R b), or nothing if the symmetric `a` is not positive definite.
std::optional<Vector> SolvePositiveDefinite(const Matrix& a, const Vector& b);

// F with F F' = a, for a positive semi-definite `a`, in as few columns as leave out less than
// `tolerance` of each diagonal entry.
Matrix ComputeLowRankFactor(const Matrix& a, double tolerance);

// The eigenvectors of a symmetric matrix, by falling eigenvalue.
Matrix ComputePrincipalAxes(const Matrix& a);

// What a group of columns adds to the log marginal likelihood, as a function of the prior variance
// v of its coefficients: (q' (S + I / v)^-1 q - log det(I + v S)) / 2. `sparsity` S and `quality` q
// are the columns' Gram matrix and their products with the target, given the rest of the model
// (Tipping and Faul, 2003). After one reduction to tridiagonal form, each v costs O(columns).
class GroupEvidence {
 public:
  GroupEvidence(MatrixView sparsity, const Vector& quality);
  // For one column. It allocates no memory.
  GroupEvidence(double sparsity, double quality) : first_{sparsity, 0, quality} {}

  // The two terms of the formula. Both increase with the variance.
  struct Parts {
    double fit;
    double penalty;
  };
  Parts ComputeParts(double variance) const;

  double operator()(double variance) const {
    const Parts parts = ComputeParts(variance);
    return parts.fit - parts.penalty;
  }

 private:
  // Of the tridiagonal form of S, with the entry of q in the same basis.
  struct Row {
    double diagonal;
    double subdiagonal;
    double quality;
  };

  Row first_;
  std::vector<Row> others_;
};

}  // namespace driftfield
