// The values of many functions at the same knots, for sums over the knots.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// It computes in single precision, so that the table stays in the cache. A sum is accurate to about
// 1e-6 of its largest summand, and all arguments must be within the range of a float.
class KnotTable {
 public:
  static constexpr Index kTileSize = 64;  // Functions whose values at a knot are contiguous.

  KnotTable() = default;
  // `values` is knots x functions.
  explicit KnotTable(const Matrix& values);

  // values' weights, for `weights` with one row for each knot.
  Matrix Multiply(const Matrix& weights) const;

  // For each function v: the sum over k of squares(k) v(k)^2 + products(k) v(k) v(k + 1). The last
  // entry of `products` must be 0.
  Eigen::ArrayXd ComputeQuadraticForms(const Vector& squares, const Vector& products) const;

 private:
  Index function_count_ = 0;
  Index tile_count_ = 0;
  Eigen::MatrixXf tiles_;  // kTileSize x (tiles x knots + 1). The last column is padding.
};

}  // namespace driftfield
