// The normal equations of a regression of residuals on a few regressors. They add over row sets.
#pragma once

#include "core/numerics/linear_algebra.h"

namespace driftfield {

struct NormalEquations {
  Matrix gram;  // Of [regressors, residual], each row divided by the residual's standard deviation.
  double row_count = 0;

  void Add(const NormalEquations& other) {
    if (other.row_count == 0) return;
    gram = row_count > 0 ? Matrix(gram + other.gram) : other.gram;
    row_count += other.row_count;
  }

  Index regressor_count() const { return gram.rows() - 1; }

  double ComputeMeanSquaredResidual() const {
    return gram(regressor_count(), regressor_count()) / row_count;
  }

  // r' X (X' X)^-1 X' r, where X holds the first `count` regressors.
  double ComputeExplainedChiSquare(Index count) const {
    if (row_count == 0) return 0;
    Matrix block = gram.topLeftCorner(count, count);
    block.diagonal().array() += 1e-8 * block.diagonal().array() + 1e-200;
    const std::optional<Matrix> root = ComputeInverseCholesky(block);
    return root ? (*root * gram.col(regressor_count()).head(count)).squaredNorm() : 0;
  }
};

}  // namespace driftfield
