// Evaluates a DiffusionMatrix. An m x m matrix at each of n points is stored as n x m^2.
#pragma once

#include "core/model/noise_terms.h"

namespace driftfield {

// The entries of DiffusionMatrix::logarithm are clamped to this magnitude.
constexpr double kMaxLogarithmEntry = 15;

// The index of entry (i, j) in a lower triangle that is stored row by row.
constexpr Index GetTriangleIndex(Index i, Index j) {
  return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
}

// exp(power A) at each row of `features`.
Matrix EvaluateMatrixPower(const DiffusionMatrix& matrix, MatrixView features, double power);

// log S_ii^2 at each row of `features`: n x m.
Matrix EvaluateLogScales(const DiffusionMatrix& matrix, MatrixView features);

// log D_ii, n x m.
Matrix EvaluateLogDiagonal(const DiffusionMatrix& matrix, MatrixView features);

// D_ij / sqrt(D_ii D_jj).
Matrix EvaluateCorrelations(const DiffusionMatrix& matrix, MatrixView features);

// Each point's matrix times its row of `vectors`, which is n x m.
Matrix MultiplyAtPoints(const Matrix& matrices, const Matrix& vectors);

}  // namespace driftfield
