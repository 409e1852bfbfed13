#include "core/model/diffusion_matrix.h"

#include <cmath>
#include <utility>

#include "core/numerics/batch.h"

namespace driftfield {

// By scaling and squaring. The counts are fixed, so that a row's result depends on no other row.
Matrix EvaluateMatrixPower(const DiffusionMatrix& matrix, MatrixView features, double power) {
  constexpr int kSquaringCount = 7;
  constexpr int kTaylorDegree = 6;
  const Index row_count = features.rows();
  const Index m = matrix.log_scales.output_count();
  Matrix entries(row_count, matrix.logarithm.output_count());
  matrix.logarithm.Evaluate(features, entries);
  entries = entries.array().isNaN().select(
      0, entries.cwiseMax(-kMaxLogarithmEntry).cwiseMin(kMaxLogarithmEntry));

  const Index lane_count = (row_count + kLaneMultiple - 1) / kLaneMultiple * kLaneMultiple;
  BatchArray scaled(lane_count, m, m);
  BatchArray result(lane_count, m, m);
  BatchArray product(lane_count, m, m);
  scaled.storage().setZero();
  for (Index i = 0; i < m * m; ++i) {
    scaled.storage().col(i).head(row_count) =
        std::ldexp(power, -kSquaringCount) * entries.col(GetTriangleIndex(i / m, i % m));
  }
  product.storage() = scaled.storage();
  for (int degree = kTaylorDegree; degree > 0; --degree) {
    result.storage() = product.storage() * (1.0 / degree);
    for (Index i = 0; i < m; ++i) (*result)(i, i) += 1;
    if (degree > 1) AssignProduct(*scaled, *result, *product);
  }
  for (int i = 0; i < kSquaringCount; ++i) {
    AssignProduct(*result, *result, *product);
    std::swap(result, product);
  }
  return result.storage().topRows(row_count);
}

Matrix EvaluateLogScales(const DiffusionMatrix& matrix, MatrixView features) {
  Matrix log_scales(features.rows(), matrix.log_scales.output_count());
  matrix.log_scales.Evaluate(features, log_scales);
  return log_scales;
}

Matrix EvaluateLogDiagonal(const DiffusionMatrix& matrix, MatrixView features) {
  Matrix log_diagonal = EvaluateLogScales(matrix, features);
  const Matrix entries = EvaluateMatrixPower(matrix, features, 1);
  const Index m = log_diagonal.cols();
  for (Index i = 0; i < m; ++i) log_diagonal.col(i).array() += entries.col(i * m + i).array().log();
  return log_diagonal;
}

Matrix EvaluateCorrelations(const DiffusionMatrix& matrix, MatrixView features) {
  Matrix entries = EvaluateMatrixPower(matrix, features, 1);
  const Index m = matrix.log_scales.output_count();
  Eigen::ArrayXXd factors(entries.rows(), m);
  for (Index i = 0; i < m; ++i) factors.col(i) = entries.col(i * m + i).array().rsqrt();
  for (Index i = 0; i < m * m; ++i)
    entries.col(i).array() *= factors.col(i / m) * factors.col(i % m);
  return entries;
}

Matrix MultiplyAtPoints(const Matrix& matrices, const Matrix& vectors) {
  const Index m = vectors.cols();
  Matrix products = Matrix::Zero(vectors.rows(), m);
  for (Index i = 0; i < m * m; ++i)
    products.col(i % m) += matrices.col(i).cwiseProduct(vectors.col(i / m));
  return products;
}

}  // namespace driftfield
